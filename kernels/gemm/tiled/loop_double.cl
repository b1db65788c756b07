// The double-buffered main loop. Each level runs one step ahead of its use: the next tile travels from global memory
// while this one is multiplied, and the next fragments are read while these are.
//
// One barrier a step is enough, because a stage is refilled only after the barrier that followed its last read.
//
// Compilers reorder freely within a loop's body, but not across its end. So the body ends LEAD terms after the barrier:
// those terms hide the wait for the new stage, and the fetch cannot be put off until just before its use.

// Reads the fragments of the terms from `first` to before `end`, each while the one before it is multiplied.
#define ADVANCE(first, end) \
    UNROLL_BY(UNROLL) for (int k = (first); k < (end); k++) { \
        Fragments next; \
        read_fragments(&next, stages + stage, own, k); \
        add_outer_product(sums, &current); \
        current = next; \
    }

INLINE void accumulate(Sums* sums, const Input* a, const Input* b, Position tile, Position own, int first_depth,
                       __local Number* stages) {
    Loaders loaders;
    Fragments current;
    int stage = 0, left = a->size_k - first_depth;
    fetch_first(&loaders, a, b, tile, first_depth);
    fill_stage(stages, &loaders);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (left > 0) fetch_next(&loaders);
    read_fragments(&current, stages, own, 0);
    ADVANCE(1, LEAD)
    for (; left > 0; left -= STEP) {
        ADVANCE(LEAD, TILE_K)
        stage = STAGE_SIZE - stage;
        fill_stage(stages + stage, &loaders);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (left > STEP) fetch_next(&loaders);
        ADVANCE(0, LEAD)
    }
    ADVANCE(LEAD, TILE_K)
    add_outer_product(sums, &current);
}
