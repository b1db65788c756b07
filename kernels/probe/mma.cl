// Keeps the matrix units busy with `mma` on registers: CHAINS that do not wait for each other, REPEATS times a pass.

__kernel void probe(__global Real* sink, int passes) {
    // A small positive number, as a word of any type.
    const Word word = 0x2c002c00 + lane();
    Numbers4 sums[CHAINS], total = 0;
    EACH(chain, CHAINS) sums[chain] = chain;
    UNROLL_BY(1) for (int pass = 0; pass < passes; pass++) {
        EACH(repeat, REPEATS) EACH(chain, CHAINS) sums[chain] = mma((WORDS(4))(word), (WORDS(2))(word), sums[chain]);
    }
    EACH(chain, CHAINS) total += sums[chain];
    // It never is, but the compiler cannot know.
    if (total.x + total.y + total.z + total.w < 0) *sink = total.x;
}
