// The way round the matrix units, for terms that cannot be split. It works on the stage that they would have read.

// One plane holds the inputs themselves. Two hold halves that add up to them exactly, as repack.cl leaves them.
INLINE float term_at(__local const char* tile, uint place) {
    const float first = *(__local const float*)(tile + place);
    if (PLANES == 1) return first;
    const float low = *(__local const float*)(tile + A_BYTES + B_BYTES + place);
    return isnan(low) ? first : first + low;
}

// Adds `count` terms of a stage from `first` on, as an `ieee` kernel would.
INLINE void add_plainly(Sums* sums, __local const char* stage, Position own, int first, int count) {
    UNROLL_BY(1) for (int k = first; k < first + count; k++) {
        const uint row = A_PLACE(own.m, k), column = B_PLACE(own.n, k);
        EACH(j, RUNS_N) EACH(e, VECTOR_N) {
            const float b = term_at(stage + A_BYTES, shifted(column, B_PLACE(j * RUN_PITCH_N + e, 0)));
            EACH(i, THREAD_M) {
                const float a = term_at(stage, shifted(row, A_PLACE(ROW_OF(i), 0)));
                sums->at[i][j].each[e] = fma(a, b, sums->at[i][j].each[e]);
            }
        }
    }
}
