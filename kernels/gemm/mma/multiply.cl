// Multiplies one slice's fragments into the sums. Floats are first rounded to tf32.

INLINE void multiply(Sums* sums, Fragments* fragments, __local const char* stage, int slice) {
#if ROUNDS_TO_TF32
    EACH(i, WARP_M / 8) EACH(part, 2) fragments->a[i][part] = nearest_tf32(fragments->a[i][part]);
    EACH(j, WARP_N / 8) EACH(part, 2) fragments->b[j][part] = nearest_tf32(fragments->b[j][part]);
#endif
    EACH(i, WARP_M / 16) EACH(j, RUNS_N) {
        set_block(sums, i, j, mma(A_OF(fragments, i), B_OF(fragments, j), block_at(sums, i, j)));
    }
}
