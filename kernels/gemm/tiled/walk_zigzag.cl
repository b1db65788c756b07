// Multiplies one term's fragments into the sums, back and forth along the rows of the register tile, or its columns if
// ZIGZAG_COLUMNS. Each multiply-add then shares a factor with the one before it, and NVIDIA takes that factor from a
// latch, where a third register read could collide in a bank.

#define LINES (ZIGZAG_COLUMNS ? THREAD_N : THREAD_M)
#define PLACES (ZIGZAG_COLUMNS ? THREAD_M : THREAD_N)

INLINE void add_outer_product(Sums* sums, const Fragments* fragments) {
    EACH(line, LINES) EACH(step, PLACES) {
        const int place = line % 2 == 0 ? step : PLACES - 1 - step;
        const int i = ZIGZAG_COLUMNS ? place : line, j = ZIGZAG_COLUMNS ? line : place;
        NTH_N(sums->at[i], j) = MULTIPLY_ADD(1, NTH_M(fragments->a, i), NTH_N(fragments->b, j), NTH_N(sums->at[i], j));
    }
}
