// Who computes what. A work-group is SLICES teams, each of which covers the whole tile and takes TILE_K of the terms in
// every step. The first team ends up with the sums of all.
//
// A member's rows, like its columns, come in runs of VECTOR. Its runs are RUN_PITCH apart, and its neighbour's start
// LANE_PITCH further on. WARP_M x WARP_N consecutive members share a compact patch of the tile.

#define TEAM (TILE_M / THREAD_M * (TILE_N / THREAD_N))
#define THREADS (TEAM * SLICES)
#define STEP (TILE_K * SLICES)
#define RUNS_M (THREAD_M / VECTOR_M)
#define SUMS_BARRIER() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)

// `fma` rounds once, but is emulated or slow on devices that are built around `mad`.
#if FUSED
#define FMA fma
#else
#define FMA mad
#endif

typedef PACK(VECTOR_M) RunM;

// Element i of an array of runs.
#define NTH_M(runs, i) ((runs)[(i) / VECTOR_M].each[(i) % VECTOR_M])
#define NTH_N(runs, i) ((runs)[(i) / VECTOR_N].each[(i) % VECTOR_N])

// A member's share of one column of A and one row of B.
typedef struct {
    RunM a[RUNS_M];
    RunN b[RUNS_N];
} Fragments;

// Neighbouring work-items are in one team, unless SLICES_FIRST: then they take neighbouring terms of the same sums.
INLINE uint slice(void) {
    const uint thread = get_local_id(0);
    return SLICES == 1 ? 0 : SLICES_FIRST ? thread % SLICES : thread / TEAM;
}

INLINE bool holds_sums(void) {
    return slice() == 0;
}

INLINE uint member(void) {
    const uint thread = get_local_id(0);
    return SLICES == 1 ? thread : SLICES_FIRST ? thread / SLICES : thread % TEAM;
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

// A member stores its own sums, a pack at a time.
#define BUNDLE 1
#define BUNDLE_ROWS THREAD_M
#define first_pack member_corner

INLINE void take_bundle(Pack* packs, const Sums* sums, int i, int j, __local char* unused) {
    EACH(e, C_WIDTH) packs->each[e] = NTH_N(sums->at[i], j * C_WIDTH + e);
}

INLINE Position pack_offset(int i, int j, int p) {
    const int run = j * C_WIDTH / VECTOR_N, within = j * C_WIDTH % VECTOR_N;
    const Position offset = {i / VECTOR_M * RUN_PITCH_M + i % VECTOR_M, run * RUN_PITCH_N + within};
    return offset;
}
