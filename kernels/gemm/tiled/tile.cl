// Who computes what. A work-group owns TILE_M x TILE_N of C, and a work-item THREAD_M x THREAD_N of that.
//
// A work-item's rows, like its columns, come in runs of VECTOR. Its runs are RUN_PITCH apart, and its neighbour's start
// LANE_PITCH further on. WARP_M x WARP_N consecutive work-items share a compact patch of the tile.

#define THREADS (TILE_M / THREAD_M * (TILE_N / THREAD_N))
#define RUNS_M (THREAD_M / VECTOR)
#define RUNS_N (THREAD_N / VECTOR)

typedef FLOATS(VECTOR) Vector;
typedef PACK(VECTOR) Run;

// Element i of an array of runs.
#define NTH(runs, i) ((runs)[(i) / VECTOR].each[(i) % VECTOR])

// A work-item's share of one column of A and one row of B.
typedef struct {
    Run a[RUNS_M], b[RUNS_N];
} Fragments;

typedef struct {
    Run at[THREAD_M][RUNS_N];
} Sums;

// The corner of this group's tile. Groups walk down bands of BAND tile rows, so that those which run together share
// more of A and B in the cache. A band of 1 is row-major order.
INLINE Position tile_corner(const Output* c) {
    const uint tiles_m = (uint)(c->size_m - 1) / TILE_M + 1, tiles_n = (uint)(c->size_n - 1) / TILE_N + 1;
    const uint group = get_group_id(0), within = group % (BAND * tiles_n);
    const uint top = group / (BAND * tiles_n) * BAND, height = min((uint)BAND, tiles_m - top);
    const Position corner = {(top + within % height) * TILE_M, within / height * TILE_N};
    return corner;
}

// This work-item's first row and column within the tile. Lanes zigzag through pairs of rows: NVIDIA serves a wide
// local read in half the cycles when next or next-but-one lanes ask for the same address.
INLINE Position thread_corner(void) {
    const uint thread = get_local_id(0), warp = thread / (WARP_M * WARP_N), lane = thread % (WARP_M * WARP_N);
    const uint pair = WARP_M % 2 == 0 ? 2 : 1, warps_n = TILE_N / THREAD_N / WARP_N;
    const uint lane_m = lane / (pair * WARP_N) * pair + lane % pair, lane_n = lane / pair % WARP_N;
    const Position corner = {
        warp / warps_n * WARP_M * THREAD_M + lane_m * LANE_PITCH_M,
        warp % warps_n * WARP_N * THREAD_N + lane_n * LANE_PITCH_N,
    };
    return corner;
}
