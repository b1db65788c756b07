// Writes a tile's sums to C, in packs of C_WIDTH. The plan allows a C_WIDTH above 1 only where every pack is aligned
// and lies wholly inside or outside C; with a C_WIDTH of 1, any strides work.
//
// A member writes as many sums as it holds, though not always its own. They come in BUNDLE_ROWS rows of bundles, each
// of BUNDLE packs. The family defines those two, and:
//
//   take_bundle(packs, sums, i, j, shared)  fetches the packs of bundle j of row i
//   first_pack()                            where this member's first pack lies within the tile
//   pack_offset(i, j, p)                    how far pack p of that bundle is from there

#define TARGET(offset) \
    ((__global RESULTS(C_WIDTH)*)(first + (offset).m * c->stride_m + (offset).n * stride_n + \
                                  GAP(c, corner.n + (offset).n)))
#define IS_INSIDE(offset) (!check_edges || (corner.m + (offset).m < c->size_m && corner.n + (offset).n < c->size_n))

INLINE void store_bundles(const Output* c, const Sums* sums, Position corner, __local char* shared, bool check_edges) {
    const long stride_n = C_WIDTH > 1 ? 1 : c->stride_n;
    __global Result* first = c->origin + corner.m * c->stride_m + corner.n * stride_n;
    EACH(i, BUNDLE_ROWS) EACH(j, THREAD_M * THREAD_N / (BUNDLE_ROWS * BUNDLE * C_WIDTH)) {
        // No read of C can pass a write to it, so those of a bundle all go first, and wait for memory together.
        RESULTS(C_WIDTH) before[BUNDLE];
        if (BUNDLE > 1 && !IS_ZERO(c->beta)) EACH(p, BUNDLE) {
            const Position offset = pack_offset(i, j, p);
            if (IS_INSIDE(offset)) before[p] = *TARGET(offset);
        }
        Pack packs[BUNDLE];
        take_bundle(packs, sums, i, j, shared);
        EACH(p, BUNDLE) {
            const Position offset = pack_offset(i, j, p);
            if (!IS_INSIDE(offset)) continue;
            *TARGET(offset) = BLENDED(C_WIDTH, ELEMENTS(C_WIDTH), c, corner.m + offset.m, corner.n + offset.n,
                                      BUNDLE > 1 ? before[p] : *TARGET(offset), packs[p].all);
        }
    }
}

INLINE void store(const Output* c, const Sums* sums, Position tile, __local char* shared) {
    if (!holds_sums()) return;
    const Position own = first_pack(), corner = {tile.m + own.m, tile.n + own.n};
    // The usual case gets a copy of its own, in which no store waits on a test.
    if (tile.m + TILE_M <= c->size_m && tile.n + TILE_N <= c->size_n && IS_ZERO(c->beta)) {
        store_bundles(c, sums, corner, shared, false);
    } else {
        store_bundles(c, sums, corner, shared, true);
    }
}
