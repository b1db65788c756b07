// Hopper's matrix instruction for a warpgroup: four warps, from a multiple of four on. It runs in the background, and
// reads its inputs from local memory, as the copy engine leaves them. A part before this one defines MATRIX_TYPE.
//
// The instruction lists every sum, and CUDA knows operands only by number. So the host writes the lists for one
// width, in `wgmma_operands`.

// Adds 32 bytes of terms to 64 x WGMMA_WIDTH sums, or replaces them unless `keep`. Each warp has 16 of the rows, which
// its lanes hold as in mma.h: `upper` and `lower` are a lane's two rows, as arrays of pairs. A 16-bit input may be
// `transposed`: its lines then run along x.
#define WGMMA(upper, lower, keep, a_block, b_block, a_transposed, b_transposed) \
    asm volatile(SM_90A "{ .reg .pred p; setp.ne.b32 p, " WGMMA_KEEP ", 0; " WGMMA_NAME(WGMMA_WIDTH, MATRIX_TYPE) " " \
                 WGMMA_OPERANDS ", p, 1, 1" WGMMA_LAYOUTS(MATRIX_TYPE, ", " WGMMA_TRANSPOSED) "; }" \
                 : WGMMA_SUMS(upper, lower) \
                 : "l"(descriptor(a_block)), "l"(descriptor(b_block)), "r"((uint)(keep)), \
                   "n"((int)(a_transposed)), "n"((int)(b_transposed)) : "memory")

// A lane's sums in run `j` of eight columns.
#define RUN(u, l, j) "+f"((u)[j].each[0]), "+f"((u)[j].each[1]), "+f"((l)[j].each[0]), "+f"((l)[j].each[1])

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

// Where an input starts, in units of 16 bytes. Every eight of its lines are 1024 bytes on, and if it is transposed,
// every 64 values of x are 8192 bytes on. The top bits say that lines are swizzled.
INLINE ulong descriptor(__local const char* block) {
    return as_ulong(LITERAL(uint2)(SHARED(block) / 16 + (8192 / 16 << 16), 1024 / 16 | 1 << 30));
}

// These enclose a batch of WGMMA. Its sums must be left alone until it has been awaited.
INLINE void begin_products(void) {
    asm volatile(SM_90A "wgmma.fence.sync.aligned;" ::: "memory");
}

INLINE void end_products(void) {
    asm volatile(SM_90A "wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all batches but the latest `pending`.
#define AWAIT_PRODUCTS(pending) asm volatile(SM_90A "wgmma.wait_group.sync.aligned %0;" :: "n"(pending) : "memory")

// Keeps the compiler from moving a use of `sum` past this point, since it cannot see when WGMMA ends.
#define PIN(sum) asm volatile("" : "+f"(sum) :: "memory")
