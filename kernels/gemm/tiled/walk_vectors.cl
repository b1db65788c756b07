// Multiplies one term's fragments into the sums, a vector at a time. This suits devices whose registers are vectors.

INLINE void add_outer_product(Sums* sums, const Fragments* fragments) {
    EACH_RUN(i, j) {
        sums->at[i][j].all = MULTIPLY_ADD(VECTOR_N, NTH_M(fragments->a, i), fragments->b[j].all, sums->at[i][j].all);
    }
}
