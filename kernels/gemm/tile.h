// What the families for GPUs have in common. A work-group owns TILE_M x TILE_N of C. TEAM of its work-items, the
// members, end up with THREAD_M x THREAD_N of the sums each. A member's columns come in runs of VECTOR_N, which are
// RUN_PITCH_N apart.
//
// The family says who has which, and can then use the store and the split of k as they are. For those it defines:
//
//   holds_sums()    whether this work-item is a member
//   member()        its number, below TEAM
//   SUMS_BARRIER()  a barrier for all the work-items that reach the end of a tile

#define RUNS_N (THREAD_N / VECTOR_N)

typedef NUMBERS(VECTOR_N) Vector;
typedef PACK(VECTOR_N) RunN;
typedef PACK(C_WIDTH) Pack;

typedef struct {
    RunN at[THREAD_M][RUNS_N];
} Sums;

#define EACH_RUN(i, j) EACH(i, THREAD_M) EACH(j, RUNS_N)

INLINE void clear(Sums* sums) {
    EACH_RUN(i, j) sums->at[i][j].all = 0;
}

typedef struct {
    uint item;
    Position corner;
} Tile;

// Tiles are numbered item by item. Within one they go down bands of BAND rows, so that those which run together share
// more of A and B in the cache. A band of 1 is row-major order.
INLINE Tile tile_at(uint number, int m, int n) {
    const uint tiles_m = (uint)(m - 1) / TILE_M + 1, tiles_n = (uint)(n - 1) / TILE_N + 1;
    const uint place = number % (tiles_m * tiles_n), band = min((uint)BAND, tiles_m) * tiles_n;
    const uint within = place % band, top = place / band * BAND, height = min((uint)BAND, tiles_m - top);
    const Tile tile = {number / (tiles_m * tiles_n), {(top + within % height) * TILE_M, within / height * TILE_N}};
    return tile;
}
