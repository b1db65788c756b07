// Runs the epilogue on a tile and writes it to C, in vectors of C_WIDTH. The plan allows a C_WIDTH above 1 only where
// every vector is aligned and lies wholly inside or outside C. With a C_WIDTH of 1, any strides work.
//
// A thread stores as many accumulators as it holds, though not always its own. It stores them in groups of STORE_GROUP
// vectors, and the groups form STORE_ROWS rows. The family defines those two, and:
//
//   fetch_store_group(vectors, acc, i, j, shared)  fetches the accumulators of group j of row i
//   first_store()                                  where this thread's first vector lies within the tile
//   store_offset(i, j, v)                          how far vector v of that group is from there

#define TARGET(offset) \
    ((__global ELEMENTS(C_TYPE, C_WIDTH)*)(first + (offset).m * c->stride_m + (offset).n * stride_n + \
                                           IMAGE_GAP(c, corner.n + (offset).n)))
#define IS_INSIDE(offset) (!check_edges || (corner.m + (offset).m < c->size_m && corner.n + (offset).n < c->size_n))

INLINE void store_groups(const Output* c, const Accumulators* acc, Position corner, __local char* shared,
                         bool check_edges) {
    const long stride_n = C_WIDTH > 1 ? 1 : c->stride_n;
    __global C_Element* first = c->origin + corner.m * c->stride_m + corner.n * stride_n;
    EACH(i, STORE_ROWS) EACH(j, THREAD_M * THREAD_N / (STORE_ROWS * STORE_GROUP * C_WIDTH)) {
        // The compiler cannot move a read of C above a write to it. So a group's reads all come first, and overlap.
        ELEMENTS(C_TYPE, C_WIDTH) old[STORE_GROUP];
        if (STORE_GROUP > 1 && !IS_ZERO(c->beta)) EACH(v, STORE_GROUP) {
            const Position offset = store_offset(i, j, v);
            if (IS_INSIDE(offset)) old[v] = *TARGET(offset);
        }
        StoreVector vectors[STORE_GROUP];
        fetch_store_group(vectors, acc, i, j, shared);
        EACH(v, STORE_GROUP) {
            const Position offset = store_offset(i, j, v);
            if (!IS_INSIDE(offset)) continue;
            *TARGET(offset) = EPILOGUE(C_WIDTH, ELEMENTS, c, corner.m + offset.m, corner.n + offset.n,
                                       STORE_GROUP > 1 ? old[v] : *TARGET(offset), vectors[v].all);
        }
    }
}

#if PREDICATED_STORE
// The same for a beta of 0, with the family's `store_if`. A thread has up to 192 stores, and a branch around each would
// miss the instruction cache. Past an edge of C, the epilogue inputs are read at that edge.
INLINE void store_predicated(const Output* c, const Accumulators* acc, Position corner, __local char* shared) {
    const long stride_n = C_WIDTH > 1 ? 1 : c->stride_n;
    const bool check_edges = true;
    __global C_Element* first = c->origin + corner.m * c->stride_m + corner.n * stride_n;
    EACH(i, STORE_ROWS) EACH(j, THREAD_M * THREAD_N / (STORE_ROWS * STORE_GROUP * C_WIDTH)) {
        StoreVector vectors[STORE_GROUP];
        fetch_store_group(vectors, acc, i, j, shared);
        EACH(v, STORE_GROUP) {
            const Position offset = store_offset(i, j, v);
            const int row = min(corner.m + offset.m, c->size_m - 1);
            const int column = min(corner.n + offset.n, c->size_n - C_WIDTH);
            const RESULTS(C_WIDTH) results = RESULTS_WITHOUT_C(C_WIDTH, ELEMENTS, c, row, column, vectors[v].all);
            store_if(IS_INSIDE(offset), TARGET(offset), NARROW(C_TYPE, C_WIDTH, results));
        }
    }
}
#endif

INLINE void store(const Output* c, const Accumulators* acc, Position tile, __local char* shared) {
    if (!holds_accumulators()) return;
    const Position own = first_store(), corner = {tile.m + own.m, tile.n + own.n};
#if PREDICATED_STORE
    if (IS_ZERO(c->beta)) store_predicated(c, acc, corner, shared);
#else
    // A full tile with a beta of 0 gets its own copy of the code, with no predicates.
    if (tile.m + TILE_M <= c->size_m && tile.n + TILE_N <= c->size_n && IS_ZERO(c->beta)) {
        store_groups(c, acc, corner, shared, false);
    }
#endif
    else store_groups(c, acc, corner, shared, true);
}
#if SPLIT_K && !HAS_DEVICE_FENCE

// Stores only vector (i, j) of this thread's accumulators, in a family whose threads store their own.
INLINE void store_own_vector(const Output* c, const VectorN* acc, Position tile, int i, int j) {
    const Position own = first_store(), corner = {tile.m + own.m, tile.n + own.n};
    const long stride_n = C_WIDTH > 1 ? 1 : c->stride_n;
    const bool check_edges = true;
    __global C_Element* first = c->origin + corner.m * c->stride_m + corner.n * stride_n;
    EACH(part, VECTOR_N / C_WIDTH) {
        const Position offset = store_offset(i, j * (VECTOR_N / C_WIDTH) + part, 0);
        if (!IS_INSIDE(offset)) continue;
        StoreVector vector;
        EACH(e, C_WIDTH) vector.each[e] = acc->each[part * C_WIDTH + e];
        *TARGET(offset) =
            EPILOGUE(C_WIDTH, ELEMENTS, c, corner.m + offset.m, corner.n + offset.n, *TARGET(offset), vector.all);
    }
}
#endif
