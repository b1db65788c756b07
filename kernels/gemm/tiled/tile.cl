// Who computes what. A work-group owns TILE_M x TILE_N of C. It is SLICES teams, each of which covers the whole tile
// and takes TILE_K of the terms in every step. A member of a team owns THREAD_M x THREAD_N of the tile.
//
// A member's rows, like its columns, come in runs of VECTOR. Its runs are RUN_PITCH apart, and its neighbour's start
// LANE_PITCH further on. WARP_M x WARP_N consecutive members share a compact patch of the tile.

#define TEAM (TILE_M / THREAD_M * (TILE_N / THREAD_N))
#define THREADS (TEAM * SLICES)
#define STEP (TILE_K * SLICES)
#define RUNS_M (THREAD_M / VECTOR_M)
#define RUNS_N (THREAD_N / VECTOR_N)

// `fma` rounds once, but is emulated or slow on devices that are built around `mad`.
#if FUSED
#define FMA fma
#else
#define FMA mad
#endif

typedef NUMBERS(VECTOR_N) Vector;
typedef PACK(VECTOR_M) RunM;
typedef PACK(VECTOR_N) RunN;

// Element i of an array of runs.
#define NTH_M(runs, i) ((runs)[(i) / VECTOR_M].each[(i) % VECTOR_M])
#define NTH_N(runs, i) ((runs)[(i) / VECTOR_N].each[(i) % VECTOR_N])

// A member's share of one column of A and one row of B.
typedef struct {
    RunM a[RUNS_M];
    RunN b[RUNS_N];
} Fragments;

typedef struct {
    RunN at[THREAD_M][RUNS_N];
} Sums;

#define EACH_RUN(i, j) EACH(i, THREAD_M) EACH(j, RUNS_N)

INLINE void clear(Sums* sums) {
    EACH_RUN(i, j) sums->at[i][j].all = 0;
}

// Neighbouring work-items are in one team, unless SLICES_FIRST: then they take neighbouring terms of the same sums.
INLINE uint slice(void) {
    const uint thread = get_local_id(0);
    return SLICES == 1 ? 0 : SLICES_FIRST ? thread % SLICES : thread / TEAM;
}

INLINE uint member(void) {
    const uint thread = get_local_id(0);
    return SLICES == 1 ? thread : SLICES_FIRST ? thread / SLICES : thread % TEAM;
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

// This member's first row and column within the tile. Lanes zigzag through pairs of rows: NVIDIA serves a wide local
// read in half the cycles when next or next-but-one lanes ask for the same address.
INLINE Position member_corner(void) {
    const uint warp = member() / (WARP_M * WARP_N), lane = member() % (WARP_M * WARP_N);
    const uint pair = WARP_M % 2 == 0 ? 2 : 1, warps_n = TILE_N / THREAD_N / WARP_N;
    const uint lane_m = lane / (pair * WARP_N) * pair + lane % pair, lane_n = lane / pair % WARP_N;
    const Position corner = {
        warp / warps_n * WARP_M * THREAD_M + lane_m * LANE_PITCH_M,
        warp % warps_n * WARP_N * THREAD_N + lane_n * LANE_PITCH_N,
    };
    return corner;
}
