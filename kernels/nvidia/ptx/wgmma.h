// `wgmma`, Hopper's tensor-core instruction for a warp group: four warps, from a multiple of four on. It runs
// asynchronously, and reads inputs of MMA_TYPE from local memory, as TMA leaves them.
//
// The instruction lists every accumulator, and CUDA knows operands only by number. So the host writes the lists for one
// width, in `wgmma_operands`.

#include "nvidia/ptx/sm_90a.h"

// Multiplies 32 bytes of k into 64 x WGMMA_WIDTH accumulators, which it overwrites unless it `accumulates`. Each warp
// has 16 of the rows, in the layout of mma.h: `upper` and `lower` are a lane's two rows, as arrays of pairs. A 16-bit
// input may be `transposed`: its lines then run along x.
#define WGMMA(upper, lower, accumulates, a_block, b_block, a_transposed, b_transposed) \
    asm volatile(SM_90A "{ .reg .pred p; setp.ne.b32 p, " WGMMA_ACCUMULATES ", 0; " \
                 WGMMA_NAME(WGMMA_WIDTH, MMA_TYPE) " " WGMMA_OPERANDS ", p, 1, 1" \
                 WGMMA_LAYOUTS(MMA_TYPE, ", " WGMMA_TRANSPOSED) "; }" \
                 : WGMMA_ACCUMULATORS(upper, lower) \
                 : "l"(descriptor(a_block)), "l"(descriptor(b_block)), "r"((uint)(accumulates)), \
                   "n"((int)(a_transposed)), "n"((int)(b_transposed)) : "memory")

// A lane's accumulators in the j-th eight columns.
#define COLUMNS_OF_8(u, l, j) "+f"((u)[j].each[0]), "+f"((u)[j].each[1]), "+f"((l)[j].each[0]), "+f"((l)[j].each[1])

#define WGMMA_NAME(width, type) \
    "wgmma.mma_async.sync.aligned.m64n" TEXT(width) JOIN(WGMMA_DEPTH_, type) ".f32." TEXT(type) "." TEXT(type)
#define WGMMA_DEPTH_f16 "k16"
#define WGMMA_DEPTH_bf16 "k16"
#define WGMMA_DEPTH_tf32 "k8"
#define WGMMA_LAYOUTS(type, text) WGMMA_LAYOUTS_OF(type, text)
#define WGMMA_LAYOUTS_OF(type, text) WGMMA_LAYOUTS_##type(text)
#define WGMMA_LAYOUTS_f16(text) text
#define WGMMA_LAYOUTS_bf16(text) text
#define WGMMA_LAYOUTS_tf32(text)

// The matrix descriptor, in units of 16 bytes: the start address, a leading byte offset of 8192 (64 values of x of a
// transposed input), a stride byte offset of 1024 (eight lines), and the 128-byte swizzle.
INLINE ulong descriptor(__local const char* block) {
    return as_ulong(LITERAL(uint2)(SHARED(block) / 16 + (8192 / 16 << 16), 1024 / 16 | 1 << 30));
}

// These enclose a group of WGMMA. Its accumulators must be left alone until WGMMA_WAIT has covered it.
INLINE void wgmma_fence(void) {
    asm volatile(SM_90A "wgmma.fence.sync.aligned;" ::: "memory");
}

INLINE void wgmma_commit(void) {
    asm volatile(SM_90A "wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all groups but the latest `pending`.
#define WGMMA_WAIT(pending) asm volatile(SM_90A "wgmma.wait_group.sync.aligned %0;" :: "n"(pending) : "memory")

// Keeps the compiler from moving a use of `accumulator` past this point, since it cannot see when WGMMA ends.
#define FENCE_OPERAND(accumulator) asm volatile("" : "+f"(accumulator) :: "memory")
