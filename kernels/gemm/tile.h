// The accumulators and the tile order of the families for GPUs.
//
// A work-group computes a tile of TILE_M x TILE_N elements of C. MATH_THREADS of its threads end up with
// THREAD_M x THREAD_N accumulators each. A thread's columns come in vectors of VECTOR_N, which are VECTOR_PITCH_N
// apart.
//
// To use store.h and split_k.h, a family defines:
//
//   holds_accumulators()  whether this thread is one of the math threads
//   math_thread()         its index among them
//   MATH_BARRIER()        a barrier for all the threads that reach the end of a tile

#include "gemm/operands.h"

#define VECTORS_N (THREAD_N / VECTOR_N)

typedef NUMBERS(VECTOR_N) Vector;
typedef INDEXABLE(VECTOR_N) VectorN;
typedef INDEXABLE(C_WIDTH) StoreVector;

typedef struct {
    VectorN at[THREAD_M][VECTORS_N];
} Accumulators;

#define EACH_VECTOR(i, j) EACH(i, THREAD_M) EACH(j, VECTORS_N)

INLINE void clear(Accumulators* acc) {
    EACH_VECTOR(i, j) acc->at[i][j].all = 0;
}

typedef struct {
    uint entry;
    Position corner;
} Tile;

// The tile swizzle (Triton's GROUP_M). Within each batch entry, tiles are numbered down bands of BAND rows, so that
// those which run together share more of A and B in the cache. A band of 1 is row-major order.
INLINE Tile tile_at(uint number, int m, int n) {
    const uint tiles_m = (uint)(m - 1) / TILE_M + 1, tiles_n = (uint)(n - 1) / TILE_N + 1;
#if B_QUANTIZED
    // A GEMV by quantized weights is so short that the divisions would show.
    const Tile first_row = {0, {0, number * TILE_N}};
    if (tiles_m == 1 && number < tiles_n) return first_row;
#endif
    const uint place = number % (tiles_m * tiles_n), band = min((uint)BAND, tiles_m) * tiles_n;
    const uint within = place % band, top = place / band * BAND, height = min((uint)BAND, tiles_m - top);
    const Tile tile = {number / (tiles_m * tiles_n), {(top + within % height) * TILE_M, within / height * TILE_N}};
    return tile;
}

// FIND_TILE declares `tile`, which has this number in the launch. K_OF_TILE(k) is k, or 0 for a surplus tile.
#if GROUPED || NESTED
// A surplus tile returns only on a GPU, since PoCL miscompiles a return before barriers. In a grouped GEMM, that also
// takes a family whose WHOLE_WARPS have one tile each. Elsewhere it goes on with a k of 0, and stores nothing.
#if GROUPED
#define FIND_TILE(number) \
    const Position whole = {m, n}; \
    FIND_IN_GROUP(Tile, tile, number, TILE_M, TILE_N, whole, tile_at(group.tile, group.size.m, group.size.n)); \
    SKIP_SURPLUS_TILE
#else
#define FIND_TILE(number) \
    Tile tile = tile_at(number, m, n); \
    const bool is_surplus = !IS_LIVE(tile.entry); \
    SKIP_SURPLUS_TILE; \
    if (is_surplus) tile.corner.m = m
#endif
#if WHOLE_WARPS || RETURNS_EARLY
#define SKIP_SURPLUS_TILE if (is_surplus) return
#else
#define SKIP_SURPLUS_TILE
#endif
#define K_OF_TILE(size_k) (is_surplus ? 0 : (size_k))
#else
#define K_OF_TILE(size_k) (size_k)
#define FIND_TILE(number) const Tile tile = tile_at(number, m, n)
#endif
