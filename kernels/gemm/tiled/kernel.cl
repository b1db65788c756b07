// The tiled family's entry point: one work-group for each tile of C, in a one-dimensional launch.

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(GEMM_PARAMETERS) {
    const Input input_a = INPUT_A, input_b = INPUT_B;
    const Output output = OUTPUT_C;
    const Position tile = tile_corner(&output), own = thread_corner();
    // From 1 to TILE_K, or 0 when there are no terms.
    const int first_depth = (input_a.size_k - 1) % TILE_K + 1;

    Sums sums;
    EACH(i, THREAD_M) EACH(j, RUNS_N) sums.at[i][j].all = 0.0f;
#if STAGES
    __local Vector stages[STAGES * STAGE_SIZE / VECTOR];
    accumulate(&sums, &input_a, &input_b, tile, own, first_depth, (__local float*)stages);
#else
    accumulate(&sums, &input_a, &input_b, tile, own, first_depth);
#endif
    store(&output, &sums, tile, own);
}
