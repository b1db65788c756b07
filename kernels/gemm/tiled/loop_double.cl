// The double-buffered main loop. Each level runs one step ahead of its use: the next tile travels from global memory
// while this one is multiplied, and the next fragments are read while these are.
//
// One barrier a step is enough, because a stage is refilled only after the barrier that followed its last read.

INLINE void accumulate(Sums* sums, const Input* a, const Input* b, Position tile, Position own, int first_depth,
                       __local float* stages) {
    Loaders loaders;
    Fragments current, next;
    int stage = 0;
    fetch_first(&loaders, a, b, tile, first_depth);
    fill_stage(stages, &loaders);
    barrier(CLK_LOCAL_MEM_FENCE);
    read_fragments(&current, stages, own, 0);
    for (int left = a->size_k - first_depth; left >= 0; left -= TILE_K) {
        if (left > 0) fetch_next(&loaders);
        UNROLL_BY(UNROLL) for (int k = 1; k < TILE_K; k++) {
            read_fragments(&next, stages + stage, own, k);
            add_outer_product(sums, &current);
            current = next;
        }
        stage = STAGE_SIZE - stage;
        fill_stage(stages + stage, &loaders);
        barrier(CLK_LOCAL_MEM_FENCE);
        read_fragments(&next, stages + stage, own, 0);
        add_outer_product(sums, &current);
        current = next;
    }
}
