// Measures the peak of the FMA units: CHAINS that do not wait for each other, of WIDTH numbers, each REPEATS long in
// every pass. The compiler fuses the multiply-adds where that is faster.

__kernel void probe(__global Real* sink, int passes) {
    typedef INDEXABLE(WIDTH) Vector;
    const Real term = (Real)1 / passes, factor = 1 - term;
    Vector acc[CHAINS];
    EACH(chain, CHAINS) EACH(e, WIDTH) acc[chain].each[e] = (int)get_global_id(0) + chain * WIDTH + e;
    UNROLL_BY(1) for (int pass = 0; pass < passes; pass++) {
        EACH(repeat, REPEATS) EACH(chain, CHAINS) acc[chain].all = acc[chain].all * factor + term;
    }
    Real total = 0;
    EACH(chain, CHAINS) EACH(e, WIDTH) total += acc[chain].each[e];
    // It never is, but the compiler cannot know.
    if (total < 0) *sink = total;
}
