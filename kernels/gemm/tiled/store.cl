// Writes the first team's sums to C, in packs of C_WIDTH. The plan allows a C_WIDTH above 1 only where every pack is
// aligned and lies wholly inside or outside C; with a C_WIDTH of 1, any strides work.

INLINE void store_sums(const Output* c, const Sums* sums, Position corner, bool check_edges) {
    const long stride_n = C_WIDTH > 1 ? 1 : c->stride_n;
    __global Element* first = c->origin + corner.m * c->stride_m + corner.n * stride_n;
    EACH(i, THREAD_M) EACH(j, THREAD_N / C_WIDTH) {
        const int run = j * C_WIDTH / VECTOR_N, within = j * C_WIDTH % VECTOR_N;
        const int row = i / VECTOR_M * RUN_PITCH_M + i % VECTOR_M, column = run * RUN_PITCH_N + within;
        PACK(C_WIDTH) sum;
        EACH(e, C_WIDTH) sum.each[e] = sums->at[i][run].each[within + e];
        if (!check_edges || (corner.m + row < c->size_m && corner.n + column < c->size_n)) {
            BLEND(C_WIDTH, c, (__global ELEMENTS(C_WIDTH)*)(first + row * c->stride_m + column * stride_n), sum.all);
        }
    }
}

INLINE void store(const Output* c, const Sums* sums, Position tile) {
    if (slice() != 0) return;
    const Position own = member_corner(), corner = {tile.m + own.m, tile.n + own.n};
    // The usual case gets a copy of its own, in which no store waits on a test.
    if (tile.m + TILE_M <= c->size_m && tile.n + TILE_N <= c->size_n && IS_ZERO(c->beta)) {
        store_sums(c, sums, corner, false);
    } else {
        store_sums(c, sums, corner, true);
    }
}
