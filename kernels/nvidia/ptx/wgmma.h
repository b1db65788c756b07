// `wgmma`, Hopper's tensor-core instruction for a warp group: four warps, from a multiple of four on. It runs
// asynchronously, and reads its inputs from local memory, as TMA leaves them. A may be in registers instead.
//
// The instruction lists every accumulator, and CUDA knows operands only by number. So the host writes its text for one
// width and one type, in `wgmma_instruction`.

#include "nvidia/ptx/sm_90a.h"

// Multiplies 32 bytes of k into 64 rows of accumulators, which it overwrites unless it `accumulates`. Each warp has 16
// of the rows, in the layout of mma.h: `upper` and `lower` are a lane's two rows, as arrays of pairs. A 16-bit input
// may be `transposed`: its lines then run along x.
#define WGMMA(upper, lower, accumulates, a_block, b_block, a_transposed, b_transposed) \
    asm volatile(SM_90A WGMMA_INSTRUCTION : WGMMA_ACCUMULATORS(upper, lower) \
                 : "r"((uint)(accumulates)), "l"(descriptor(b_block)), "n"((int)(b_transposed)), \
                   "l"(descriptor(a_block)), "n"((int)(a_transposed)) : "memory")

// The same with A in four registers, as mma.h has it. They too must be left alone until WGMMA_WAIT has covered it.
#define WGMMA_FROM_REGISTERS(upper, lower, accumulates, a, b_descriptor) \
    asm volatile(SM_90A WGMMA_INSTRUCTION : WGMMA_ACCUMULATORS(upper, lower) \
                 : "r"((uint)(accumulates)), "l"(b_descriptor), "n"(0), \
                   "r"((a).x), "r"((a).y), "r"((a).z), "r"((a).w) : "memory")

#if INTEGER
#define ACCUMULATOR(lvalue) "+r"(lvalue)
#else
#define ACCUMULATOR(lvalue) "+f"(lvalue)
#endif

// A lane's accumulators in the j-th eight columns.
#define COLUMNS_OF_8(u, l, j) \
    ACCUMULATOR((u)[j].each[0]), ACCUMULATOR((u)[j].each[1]), ACCUMULATOR((l)[j].each[0]), ACCUMULATOR((l)[j].each[1])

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
#define FENCE_OPERAND(accumulator) asm volatile("" : ACCUMULATOR(accumulator) :: "memory")

// The inverse of `ldmatrix` in mma.h: writes four blocks of eight lines of 16 bytes.
INLINE void stmatrix(__local char* line, uint4 words, bool transposed) {
#define STMATRIX(option) \
    asm volatile("stmatrix.sync.aligned.m8n8.x4" option ".shared.b16 [%0], {%1, %2, %3, %4};" \
                 :: "r"(SHARED(line)), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory")
    if (transposed) STMATRIX(".trans");
    else STMATRIX("");
}

// A whole warp group gives up registers, or waits for those that another has given up, until each thread has `count`.
#define SHRINK_REGISTERS(count) asm volatile(SM_90A "setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(count))
#define GROW_REGISTERS(count) asm volatile(SM_90A "setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(count))
