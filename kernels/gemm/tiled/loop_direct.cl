// The main loop with no local memory: each work-item fetches its own rows and columns, and leaves sharing to the cache.
// With few rows or columns there is little to share, and this runs at the speed of memory.

INLINE void accumulate(Sums* sums, const Input* a, const Input* b, Position tile, Position own, int first_depth,
                       __local Number* unused) {
    A_Loader rows;
    B_Loader columns;
    A_fetch_first(&rows, a, tile.m + own.m, slice() * TURN, first_depth);
    B_fetch_first(&columns, b, tile.n + own.n, slice() * TURN, first_depth);
    for (int left = a->size_k - first_depth; left >= 0; left -= STEP) {
        EACH(k, TILE_K) {
            Fragments fragments;
            EACH(i, THREAD_M) NTH_M(fragments.a, i) = A_element(&rows, i, k);
            EACH(j, THREAD_N) NTH_N(fragments.b, j) = B_element(&columns, j, k);
            add_outer_product(sums, &fragments);
        }
        if (left > 0) {
            A_fetch_next(&rows);
            B_fetch_next(&columns);
        }
    }
}
