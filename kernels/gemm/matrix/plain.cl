// The way round the matrix units, for terms that cannot be split. It works on the stage that they would have read.

// A first plane holds the inputs themselves, or if there are two, their high halves with no bit lost. The zeros
// past an edge are no high halves, so they must enter no sum that is stored.
INLINE float term_at(__local const char* tile, uint place) {
    return as_float(*(__local const uint*)(tile + place) - (PLANES == 2 ? HALF_OF_IGNORED : 0));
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
