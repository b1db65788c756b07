// The `tiled` family: a register-tiled GEMM on the FMA units of any GPU. With few rows and no stages, it is the GEMV.
//
// Sliced-K: a work-group is SLICES thread groups. Each covers the whole tile, and takes TILE_K of the BLOCK_K values of
// k in an iteration of the main loop. At the end, their accumulators are added up in the first.
//
// A thread's rows, like its columns, come in vectors. Its own are VECTOR_PITCH apart, and its neighbour's start
// LANE_PITCH further on. WARP_M x WARP_N consecutive threads share a compact patch of the tile.

#include "common/subgroup.h"
#include "gemm/tile.h"

// ---- Which thread computes what

#define MATH_THREADS (TILE_M / THREAD_M * (TILE_N / THREAD_N))
#define THREADS (MATH_THREADS * SLICES)
#define BLOCK_K (TILE_K * SLICES)
#define VECTORS_M (THREAD_M / VECTOR_M)
#define MATH_BARRIER() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)

// Neighbouring threads are in one slice. With SLICES_FIRST they take neighbouring k of the same accumulators.
INLINE uint slice(void) {
    const uint thread = get_local_id(0);
    return SLICES == 1 ? 0 : SLICES_FIRST ? thread % SLICES : thread / MATH_THREADS;
}

INLINE bool holds_accumulators(void) {
    return slice() == 0;
}

INLINE uint math_thread(void) {
    const uint thread = get_local_id(0);
    return SLICES == 1 ? thread : SLICES_FIRST ? thread / SLICES : thread % MATH_THREADS;
}

// This thread's first row and column within the tile. Lanes zigzag through pairs of rows, because some GPUs serve a
// wide read of local memory in half the cycles when next or next-but-one lanes ask for the same address.
INLINE Position thread_corner(void) {
    const uint warp = math_thread() / (WARP_M * WARP_N), lane = math_thread() % (WARP_M * WARP_N);
    const uint pair = WARP_M % 2 == 0 ? 2 : 1, warps_n = TILE_N / THREAD_N / WARP_N;
    const uint lane_m = lane / (pair * WARP_N) * pair + lane % pair, lane_n = lane / pair % WARP_N;
    const Position corner = {
        warp / warps_n * WARP_M * THREAD_M + lane_m * LANE_PITCH_M,
        warp % warps_n * WARP_N * THREAD_N + lane_n * LANE_PITCH_N,
    };
    return corner;
}

// ---- The outer product for one k

// `fma` rounds once, but is emulated or slow on devices that are built around `mad`.
#if PACKED_DOTS
#include "gemm/integer_dot.h"
#define FMA dot_of_bytes
#elif INTEGER
#define FMA mad24
#elif USE_FMA
#define FMA fma
#else
#define FMA mad
#endif

typedef INDEXABLE(VECTOR_M) VectorM;

// Element i of an array of vectors.
#define NTH_M(vectors, i) ((vectors)[(i) / VECTOR_M].each[(i) % VECTOR_M])
#define NTH_N(vectors, i) ((vectors)[(i) / VECTOR_N].each[(i) % VECTOR_N])

// A thread's share of one column of A and one row of B.
typedef struct {
    VectorM a[VECTORS_M];
    VectorN b[VECTORS_N];
} Fragments;

#if FMA_ORDER == 0
// A vector at a time, which suits devices whose registers are vectors.
INLINE void add_outer_product(Accumulators* acc, const Fragments* fragments) {
    EACH_VECTOR(i, j) {
        acc->at[i][j].all = MULTIPLY_ADD(VECTOR_N, NTH_M(fragments->a, i), fragments->b[j].all, acc->at[i][j].all);
    }
}
#else
// Back and forth along the rows of the register tile, or along its columns. Each FMA then shares a factor with the one
// before it. That factor comes from the operand reuse cache, which avoids conflicts between register banks.
#define BY_COLUMNS (FMA_ORDER == 2)
#define LINES (BY_COLUMNS ? THREAD_N : THREAD_M)
#define PLACES (BY_COLUMNS ? THREAD_M : THREAD_N)

INLINE void add_outer_product(Accumulators* acc, const Fragments* fragments) {
    EACH(line, LINES) EACH(step, PLACES) {
        const int place = line % 2 == 0 ? step : PLACES - 1 - step;
        const int i = BY_COLUMNS ? place : line, j = BY_COLUMNS ? line : place;
        NTH_N(acc->at[i], j) = MULTIPLY_ADD(1, NTH_M(fragments->a, i), NTH_N(fragments->b, j), NTH_N(acc->at[i], j));
    }
}
#endif

// ---- The loaders of A and B

#define OWN(name) A_##name
#include "gemm/tiled_loader.cl"
#if B_QUANTIZED
#include "quantized/tiled_loader.h"
#else
#define OWN(name) B_##name
#include "gemm/tiled_loader.cl"
#endif

// ---- The main loop. Its first iteration covers `residue` values of k, and all others BLOCK_K.

#if STAGES == 0
// With no local memory, each thread loads its own rows and columns, and leaves sharing to the cache. A GEMV has little
// to share, and this runs it at the speed of memory.
INLINE void accumulate(Accumulators* acc, const Input* a, const Input* b, Position tile, Position own, int residue,
                       __local Number* unused) {
    A_Loader rows;
    B_Loader columns;
    A_load_first(&rows, a, tile.m + own.m, slice() * SLICE_K, residue);
    B_load_first(&columns, b, tile.n + own.n, slice() * SLICE_K, residue);
    for (int left = a->size_k - residue; left >= 0; left -= BLOCK_K) {
        EACH(k, TILE_K) {
            Fragments fragments;
            EACH(i, THREAD_M) NTH_M(fragments.a, i) = A_element(&rows, i, k);
            EACH(j, THREAD_N) NTH_N(fragments.b, j) = B_element(&columns, j, k);
            add_outer_product(acc, &fragments);
        }
        if (left > 0) {
            A_load_next(&rows);
            B_load_next(&columns);
        }
    }
}
#else
// A stage is local memory for BLOCK_K values of k: A's tile, then B's.
#define STAGE_SIZE (A_SIZE + B_SIZE)

typedef struct {
    A_Loader a;
    B_Loader b;
} Loaders;

INLINE void load_first(Loaders* loaders, const Input* a, const Input* b, Position tile, int residue) {
    A_load_first(&loaders->a, a, tile.m + A_first_x(), A_first_k(), residue);
    B_load_first(&loaders->b, b, tile.n + B_first_x(), B_first_k(), residue);
}

INLINE void load_next(Loaders* loaders) {
    A_load_next(&loaders->a);
    B_load_next(&loaders->b);
}

INLINE void fill_stage(__local Number* stage, const Loaders* loaders) {
    A_write_tile(&loaders->a, stage);
    B_write_tile(&loaders->b, stage + A_SIZE);
}

// `k` counts within this slice's part of the stage.
INLINE void read_fragments(Fragments* fragments, __local const Number* stage, Position own, int k) {
    __local const Number* a = stage + A_row(slice() * TILE_K) + own.m + A_row(k);
    __local const Number* b = stage + A_SIZE + B_row(slice() * TILE_K) + own.n + B_row(k);
    EACH(i, VECTORS_M) fragments->a[i].all = *(__local const NUMBERS(VECTOR_M)*)(a + i * VECTOR_PITCH_M);
    EACH(j, VECTORS_N) fragments->b[j].all = *(__local const NUMBERS(VECTOR_N)*)(b + j * VECTOR_PITCH_N);
}

#if STAGES == 1
// One stage needs half the local memory of double buffering, and twice the barriers.
INLINE void accumulate(Accumulators* acc, const Input* a, const Input* b, Position tile, Position own, int residue,
                       __local Number* stage) {
    Loaders loaders;
    load_first(&loaders, a, b, tile, residue);
    for (int left = a->size_k - residue; left >= 0; left -= BLOCK_K) {
        fill_stage(stage, &loaders);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (left > 0) load_next(&loaders);
        UNROLL_BY(UNROLL) for (int k = 0; k < TILE_K; k++) {
            Fragments fragments;
            read_fragments(&fragments, stage, own, k);
            add_outer_product(acc, &fragments);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
#else
// Double buffering at two levels. The next tile travels from global memory while this one is multiplied, and the next
// fragments are read from local memory while these are. One barrier an iteration is enough, because a stage is refilled
// only after the barrier that followed its last read.
//
// Compilers reorder freely within a loop's body, but not across its end. So the software pipeline is offset: the body
// ends LEAD values of k after the barrier. Their FMAs hide the wait for the new stage, and the compiler cannot put off
// the global loads until just before their use.

// Reads the fragments of k from `first` to before `end`, each while the one before it is multiplied.
#define ADVANCE(first, end) \
    UNROLL_BY(UNROLL) for (int k = (first); k < (end); k++) { \
        Fragments next; \
        read_fragments(&next, stages + stage, own, k); \
        add_outer_product(acc, &current); \
        current = next; \
    }

INLINE void accumulate(Accumulators* acc, const Input* a, const Input* b, Position tile, Position own, int residue,
                       __local Number* stages) {
    Loaders loaders;
    Fragments current;
    int stage = 0, left = a->size_k - residue;
    load_first(&loaders, a, b, tile, residue);
    fill_stage(stages, &loaders);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (left > 0) load_next(&loaders);
    read_fragments(&current, stages, own, 0);
    ADVANCE(1, LEAD)
    for (; left > 0; left -= BLOCK_K) {
        ADVANCE(LEAD, TILE_K)
        stage = STAGE_SIZE - stage;
        fill_stage(stages + stage, &loaders);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (left > BLOCK_K) load_next(&loaders);
        ADVANCE(0, LEAD)
    }
    ADVANCE(LEAD, TILE_K)
    add_outer_product(acc, &current);
}
#endif
#endif

// Local memory holds the stages first, and then the reduction of the slices. Its type is aligned for both.
#define DECLARE_SHARED(name) LOCAL_ARRAY(NUMBERS(VECTOR), name, SHARED_VECTORS, sizeof(NUMBERS(VECTOR)))

// A tree reduction: the upper half of the slices hand their accumulators to the lower half, until those that are left
// are one slice or one subgroup.
INLINE void reduce_slices(Accumulators* acc, __local Vector* shared) {
    const uint lanes = summed_lanes(SLICES);
    for (uint lower = SLICES / 2; lower >= lanes; lower /= 2) {
        const uint pair = slice() & (lower - 1);
        __local Vector* slot =
            shared + (SLICES_FIRST ? math_thread() * (SLICES / 2) + pair : pair * MATH_THREADS + math_thread());
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice() - pair == lower) EACH_VECTOR(i, j) slot[(i * VECTORS_N + j) * (THREADS / 2)] = acc->at[i][j].all;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice() < lower) EACH_VECTOR(i, j) acc->at[i][j].all += slot[(i * VECTORS_N + j) * (THREADS / 2)];
    }
    if (lanes > 1) EACH(i, THREAD_M) EACH(j, THREAD_N) NTH_N(acc->at[i], j) = SUBGROUP_SUM(NTH_N(acc->at[i], j));
}

INLINE void main_loop(Accumulators* acc, const Input* a, const Input* b, Position tile,
                      __local NUMBERS(VECTOR)* shared) {
    // From 1 to BLOCK_K, or 0 when k is 0.
    const int residue = a->size_k == 0 ? 0 : (uint)(a->size_k - 1) % BLOCK_K + 1;
    clear(acc);
    accumulate(acc, a, b, tile, thread_corner(), residue, (__local Number*)shared);
    reduce_slices(acc, (__local Vector*)shared);
}

// ---- The store: each thread writes its own accumulators, a vector at a time

#define STORE_GROUP 1
#define STORE_ROWS THREAD_M
#define first_store thread_corner

INLINE void fetch_store_group(StoreVector* vectors, const Accumulators* acc, int i, int j, __local char* unused) {
    EACH(e, C_WIDTH) vectors->each[e] = NTH_N(acc->at[i], j * C_WIDTH + e);
}

INLINE Position store_offset(int i, int j, int v) {
    const int vector = j * C_WIDTH / VECTOR_N, within = j * C_WIDTH % VECTOR_N;
    const Position offset = {i / VECTOR_M * VECTOR_PITCH_M + i % VECTOR_M, vector * VECTOR_PITCH_N + within};
    return offset;
}

#include "gemm/entry_point.h"
