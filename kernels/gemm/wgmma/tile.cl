// The team is one or more warpgroups, and one more warp feeds them. A warpgroup owns BLOCKS blocks of 64 rows across
// the whole tile, and each of its warps 16 rows of every block.

#define TEAM (THREADS - WARP)
#define BLOCKS (THREAD_M / 2)
#define ROW_OF(i) ((i) / 2 * 64 + (i) % 2 * 8)
#define SUMS_BARRIER() PARTIAL_BARRIER(TEAM)

INLINE Position warp_corner(void) {
    const uint number = member() / WARP;
    const Position corner = {number / 4 * BLOCKS * 64 + number % 4 * 16, 0};
    return corner;
}

INLINE void pin(Sums* sums) {
    EACH_RUN(i, j) EACH(e, VECTOR_N) PIN(sums->at[i][j].each[e]);
}

// Starts one step's products of the warpgroup's rows, from `a` on, with the tile at `b`. Unless `keep`, they replace
// the sums.
INLINE void start_step(Sums* sums, __local const char* a, __local const char* b, bool keep) {
    EACH(slice, SLICES) EACH(block, BLOCKS) {
        WGMMA(sums->at[2 * block], sums->at[2 * block + 1], keep || slice > 0,
              a + A_PLACE(block * 64, slice * SLICE), b + B_PLACE(0, slice * SLICE), !A_ALONG_K, !B_ALONG_K);
    }
}
