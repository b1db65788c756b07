// Keeps Hopper's matrix units busy: in every pass, each warpgroup multiplies the same 64 lines by the same COLUMNS
// lines, REPEATS times.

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
    PACK(2) sums[2][COLUMNS / 8];
#define EACH_SUM EACH(row, 2) EACH(j, COLUMNS / 8) EACH(e, 2)
    EACH_SUM sums[row][j].each[e] = 0;
    EACH_SUM PIN(sums[row][j].each[e]);
    UNROLL_BY(1) for (int pass = 0; pass < passes; pass++) {
        begin_products();
        EACH(repeat, REPEATS) WGMMA(sums[0], sums[1], true, a, a + 64 * LINE, 0, 0);
        end_products();
        AWAIT_PRODUCTS(1);
    }
    AWAIT_PRODUCTS(0);
    Real total = 0;
    EACH_SUM PIN(sums[row][j].each[e]);
    EACH_SUM total += sums[row][j].each[e];
    // It never is, but the compiler cannot know.
    if (total < 0) *sink = total;
}
