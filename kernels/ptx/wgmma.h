// Hopper's matrix instruction for a warpgroup: four warps, from a multiple of four on. It runs in the background, and
// reads its inputs from local memory, as the copy engine leaves them. A part before this one defines MATRIX_TYPE.

// Adds 32 bytes of terms to 64 x `width` sums, or replaces them unless `keep`. Each warp has 16 of the rows, which its
// lanes hold as in mma.h: `upper` and `lower` are a lane's two rows, as arrays of pairs. A 16-bit input may be
// `transposed`: its lines then run along x.
#define WGMMA(width, upper, lower, keep, a_block, b_block, a_transposed, b_transposed) \
    asm volatile(SM_90A WGMMA_TEXT_OF(width) \
                 : JOIN(SUMS_, width)(upper, lower, 0) \
                 : "l"(descriptor(a_block)), "l"(descriptor(b_block)), "r"((uint)(keep)), \
                   "n"((int)(a_transposed)), "n"((int)(b_transposed)) : "memory")

// The instruction, from the numbers of its inputs, which follow those of the sums. CUDA has no names for operands.
#define WGMMA_TEXT(width, a, b, keep, a_transposed, b_transposed) \
    "{ .reg .pred p; setp.ne.b32 p, %" #keep ", 0; " WGMMA_NAME(width, MATRIX_TYPE) " {" NAMES_##width "}, " \
    "%" #a ", %" #b ", p, 1, 1" WGMMA_LAYOUTS(MATRIX_TYPE, ", %" #a_transposed ", %" #b_transposed) "; }"
#define WGMMA_TEXT_OF(width) WGMMA_TEXT_##width
#define WGMMA_TEXT_8 WGMMA_TEXT(8, 4, 5, 6, 7, 8)
#define WGMMA_TEXT_16 WGMMA_TEXT(16, 8, 9, 10, 11, 12)
#define WGMMA_TEXT_32 WGMMA_TEXT(32, 16, 17, 18, 19, 20)
#define WGMMA_TEXT_48 WGMMA_TEXT(48, 24, 25, 26, 27, 28)
#define WGMMA_TEXT_64 WGMMA_TEXT(64, 32, 33, 34, 35, 36)
#define WGMMA_TEXT_96 WGMMA_TEXT(96, 48, 49, 50, 51, 52)
#define WGMMA_TEXT_128 WGMMA_TEXT(128, 64, 65, 66, 67, 68)
#define WGMMA_TEXT_192 WGMMA_TEXT(192, 96, 97, 98, 99, 100)
#define WGMMA_TEXT_256 WGMMA_TEXT(256, 128, 129, 130, 131, 132)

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

// The instruction lists every sum. These are the operands for each width, and their names.
#define SUMS_8(u, l, j) "+f"((u)[j].each[0]), "+f"((u)[j].each[1]), "+f"((l)[j].each[0]), "+f"((l)[j].each[1])
#define SUMS_16(u, l, j) SUMS_8(u, l, j), SUMS_8(u, l, j + 1)
#define SUMS_32(u, l, j) SUMS_16(u, l, j), SUMS_16(u, l, j + 2)
#define SUMS_48(u, l, j) SUMS_32(u, l, j), SUMS_16(u, l, j + 4)
#define SUMS_64(u, l, j) SUMS_32(u, l, j), SUMS_32(u, l, j + 4)
#define SUMS_96(u, l, j) SUMS_64(u, l, j), SUMS_32(u, l, j + 8)
#define SUMS_128(u, l, j) SUMS_64(u, l, j), SUMS_64(u, l, j + 8)
#define SUMS_192(u, l, j) SUMS_128(u, l, j), SUMS_64(u, l, j + 16)
#define SUMS_256(u, l, j) SUMS_128(u, l, j), SUMS_128(u, l, j + 16)
#define NAMES_8 "%0, %1, %2, %3"
#define NAMES_16 NAMES_8 ", %4, %5, %6, %7"
#define NAMES_32 NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_48 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define NAMES_64 NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_96 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_128 NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_192 NAMES_128 \
    ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, " \
    "%86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_256 NAMES_192 \
    ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, " \
    "%115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
