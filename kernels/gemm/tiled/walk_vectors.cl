// Multiplies one term's fragments into the sums, a vector at a time. This suits devices whose registers are vectors.

INLINE void add_outer_product(Sums* sums, const Fragments* fragments) {
    EACH(i, THREAD_M) EACH(j, RUNS_N) {
        sums->at[i][j].all = MULTIPLY_ADD((Vector)NTH(fragments->a, i), fragments->b[j].all, sums->at[i][j].all);
    }
}
