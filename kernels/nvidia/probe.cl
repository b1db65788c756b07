// Measures the peak of the tensor cores, by keeping them busy with nothing else.

#include "nvidia/ptx/warp.h"
#if WGMMA_COLUMNS
#include "nvidia/ptx/wgmma.h"

// In every pass, each warp group multiplies the same 64 lines by the same COLUMNS lines, REPEATS times.
#define COLUMNS WGMMA_COLUMNS
#define LINE 128
#define ALIGNMENT 1024
#define WORDS ((ALIGNMENT + (64 + COLUMNS) * LINE) / 4)

KERNEL_OF(THREADS) void probe(__global Real* sink, int passes) {
    LOCAL uint words[WORDS];
    // Small positive numbers, of any type.
    for (int i = get_local_id(0); i < WORDS; i += THREADS) words[i] = 0x2c002c00 + i % 1024;
    asm volatile("fence.proxy.async;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);

    __local const char* a = (__local const char*)words + -SHARED(words) % ALIGNMENT;
    INDEXABLE(2) acc[2][COLUMNS / 8];
#define EACH_ACCUMULATOR EACH(row, 2) EACH(j, COLUMNS / 8) EACH(e, 2)
    EACH_ACCUMULATOR acc[row][j].each[e] = 0;
    EACH_ACCUMULATOR FENCE_OPERAND(acc[row][j].each[e]);
    UNROLL_BY(1) for (int pass = 0; pass < passes; pass++) {
        wgmma_fence();
        EACH(repeat, REPEATS) WGMMA(acc[0], acc[1], true, a, a + 64 * LINE, 0, 0);
        wgmma_commit();
        WGMMA_WAIT(1);
    }
    WGMMA_WAIT(0);
    Real total = 0;
    EACH_ACCUMULATOR FENCE_OPERAND(acc[row][j].each[e]);
    EACH_ACCUMULATOR total += acc[row][j].each[e];
    // It never is, but the compiler cannot know.
    if (total < 0) *sink = total;
}
#else
#include "nvidia/ptx/mma.h"

// CHAINS of `mma` on registers, which do not wait for each other, REPEATS times a pass.
__kernel void probe(__global Real* sink, int passes) {
    // A small positive number, as a word of any type.
    const Word word = 0x2c002c00 + lane();
    Numbers4 acc[CHAINS], total = 0;
    EACH(chain, CHAINS) acc[chain] = chain;
    UNROLL_BY(1) for (int pass = 0; pass < passes; pass++) {
        EACH(repeat, REPEATS) EACH(chain, CHAINS) acc[chain] = mma((WORDS(4))(word), (WORDS(2))(word), acc[chain]);
    }
    EACH(chain, CHAINS) total += acc[chain];
    // It never is, but the compiler cannot know.
    if (total.x + total.y + total.z + total.w < 0) *sink = total.x;
}
#endif
