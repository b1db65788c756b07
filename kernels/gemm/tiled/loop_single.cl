// The main loop with one stage. It needs half the local memory of the double-buffered loop, and twice the barriers.

INLINE void accumulate(Sums* sums, const Input* a, const Input* b, Position tile, Position own, int first_depth,
                       __local Number* stage) {
    Loaders loaders;
    fetch_first(&loaders, a, b, tile, first_depth);
    for (int left = a->size_k - first_depth; left >= 0; left -= STEP) {
        fill_stage(stage, &loaders);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (left > 0) fetch_next(&loaders);
        UNROLL_BY(UNROLL) for (int k = 0; k < TILE_K; k++) {
            Fragments fragments;
            read_fragments(&fragments, stage, own, k);
            add_outer_product(sums, &fragments);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
