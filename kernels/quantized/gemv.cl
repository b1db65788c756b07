// The `qgemv` family: a GEMV, or a few rows of A, by quantized weights on any GPU. It decodes each weight in
// registers, and uses it for all TILE_M rows.
//
// A thread takes ROWS rows of weights, and BLOCKS blocks of each in an iteration. SLICES neighbouring threads take
// neighbouring blocks of the same rows, so their loads coalesce.

#include "common/subgroup.h"
#include "gemm/tile.h"
#include "quantized/block.h"

#define THREADS (TILE_N / ROWS * SLICES)
#define THREAD_K (BLOCKS * BLOCK)
#define BLOCK_K (SLICES * THREAD_K)

INLINE uint slice(void) {
    return (uint)get_local_id(0) % SLICES;
}

// The first of this thread's rows of weights, within the tile.
INLINE uint first_row(void) {
    return (uint)get_local_id(0) / SLICES * ROWS;
}

// ---- The activations

#if STAGES
// The work-group widens an iteration's activations once, into local memory. A vector of padding follows each slice's,
// so that neighbouring threads read different banks.
#define SLICE_VECTORS (THREAD_K / 4 + 1)
#define STAGED(shared, i, slice, vector) (shared)[((i) * SLICES + (slice)) * SLICE_VECTORS + (vector)]
#define ACTIVATIONS(i, k) STAGED(shared, i, slice(), (k) / 4)

INLINE void stage_activations(__local float4* shared, const Input* a, int top, int first_k) {
    float4 held[TILE_M][(BLOCK_K / 4 + THREADS - 1) / THREADS];
#define EACH_HELD(i, pass) EACH(i, TILE_M) EACH(pass, (BLOCK_K / 4 + THREADS - 1) / THREADS)
#define K_OF(pass) (((uint)get_local_id(0) + (pass) * THREADS) * 4)
    EACH_HELD(i, pass) held[i][pass] = load_activations(a, top, i, min(first_k + (int)K_OF(pass), a->size_k - 4));
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_HELD(i, pass) {
        if (BLOCK_K / 4 % THREADS == 0 || K_OF(pass) < BLOCK_K) {
            STAGED(shared, i, K_OF(pass) / THREAD_K, K_OF(pass) % THREAD_K / 4) = held[i][pass];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
#else
#define ACTIVATIONS(i, k) load_activations(a, top, i, own_k + (k))
#define stage_activations(shared, a, top, first_k)
#endif

// ---- The main loop

typedef INDEXABLE(8) Activations;

#if DEFERS_SCALES
// A group's scale is applied to its sum, which saves an instruction for each weight. A min could not be, since it would
// cancel with that sum. Values are multiplied by UNIT meanwhile, so that no sum of finite activations overflows.
#define UNIT 0x1p-13f
#define GROUPS (BLOCK / GROUP)

typedef struct {
    float at[TILE_M][ROWS][GROUPS];
} GroupSums;

INLINE void start_block(GroupSums* sums) {
    EACH(i, TILE_M) EACH(j, ROWS) EACH(group, GROUPS) sums->at[i][j][group] = 0;
}

INLINE void add_products(float dots[TILE_M][ROWS], GroupSums* sums, const Block blocks[ROWS], int byte,
                         const Activations x[TILE_M], uint zero) {
    EACH(j, ROWS) {
        const INDEXABLE(8) values = {codes_at(&blocks[j], byte, ZERO_POINT, UNIT, zero)};
        EACH(i, TILE_M) EACH(e, 8) sums->at[i][j][e * GROUPS / 8] += values.each[e] * x[i].each[e];
    }
}

INLINE void end_block(float dots[TILE_M][ROWS], const GroupSums* sums, const Block blocks[ROWS]) {
    EACH(j, ROWS) EACH(group, GROUPS) EACH(i, TILE_M) {
        dots[i][j] += scale_and_min(blocks[j].header, group).x * (1 / UNIT) * sums->at[i][j][group];
    }
}
#else
// Each weight is decoded exactly.
typedef int GroupSums;
#define start_block(sums)
#define end_block(dots, sums, blocks)

INLINE void add_products(float dots[TILE_M][ROWS], GroupSums* unused, const Block blocks[ROWS], int byte,
                         const Activations x[TILE_M], uint zero) {
    EACH(j, ROWS) {
        const float2 first = scale_and_min(blocks[j].header, 0), second = scale_and_min(blocks[j].header, 1);
        const float8 codes = codes_at(&blocks[j], byte, 0, 1, zero);
        const INDEXABLE(8) weights = {WEIGHT(codes, BY_HALVES(first.x, second.x), BY_HALVES(first.y, second.y))};
        EACH(i, TILE_M) EACH(e, 8) dots[i][j] += weights.each[e] * x[i].each[e];
    }
}
#endif

// Multiplies the block that starts `k` after `own_k`, this thread's first k of the iteration.
INLINE void multiply_block(float dots[TILE_M][ROWS], const Block blocks[ROWS], const Input* a, int top, int own_k,
                           int k, __local const float4* shared) {
    GroupSums sums;
    start_block(&sums);
    EACH(pair, 2) {
        // The activations of the even and the odd weights of this pair, in both halves.
        Activations x[2][TILE_M];
        EACH(i, TILE_M) {
            const float4 p = ACTIVATIONS(i, k + 8 * pair), q = ACTIVATIONS(i, k + 8 * pair + 4);
            const float4 r = ACTIVATIONS(i, k + 8 * pair + 16), s = ACTIVATIONS(i, k + 8 * pair + 20);
            EACH(e, 2) x[e][i].all = matching_activations(p, q, r, s, e);
        }
        EACH(e, 2) add_products(dots, &sums, blocks, 2 * pair + e, x[e], (uint)a->size_k >> 31);
    }
    end_block(dots, &sums, blocks);
}

INLINE void accumulate(float dots[TILE_M][ROWS], const Input* a, const Input* b, Position tile,
                       __local float4* shared) {
    __global const uchar* rows[ROWS];
    EACH(j, ROWS) rows[j] = row_at(b, tile.n + first_row() + j);
    UNROLL_BY(1) for (int first_k = 0; first_k < b->size_k; first_k += BLOCK_K) {
        const int own_k = first_k + slice() * THREAD_K;
        // The weights' loads start first, and are still in flight at the barriers.
        Block blocks[BLOCKS][ROWS];
        EACH(index, BLOCKS) EACH(j, ROWS) {
            // A row of super-blocks has all of a thread's blocks or none, which then share their super-scales.
            const uint block = SUPER_BLOCKS ? (uint)min(own_k, b->size_k - THREAD_K) / THREAD_K * BLOCKS + index
                                            : (uint)min(own_k + index * BLOCK, b->size_k - BLOCK) / BLOCK;
            blocks[index][j] = load_block(rows[j], b->row_k, block);
            if (SUPER_BLOCKS) blocks[index][j].header.super = blocks[0][j].header.super;
        }
        stage_activations(shared, a, tile.m, first_k);
        EACH(index, BLOCKS) {
            if (own_k + (SUPER_BLOCKS ? 0 : index * BLOCK) >= b->size_k) break;
            multiply_block(dots, blocks[index], a, tile.m, own_k, index * BLOCK, shared);
        }
    }
}

// ---- The reduction of the slices. It leaves the first MATH_THREADS threads with THREAD_N columns each.

#define MATH_THREADS (TILE_N / THREAD_N)

INLINE bool holds_accumulators(void) {
    return get_local_id(0) < MATH_THREADS;
}

// Local memory holds the activations first, and then every slice's dot products.
#define DECLARE_SHARED(name) LOCAL_ARRAY(float4, name, SHARED_VECTORS, sizeof(float4))
#define SHARE(i, column, slice) ((__local float*)shared)[((i) * TILE_N + (column)) * (SLICES + 1) + (slice)]

INLINE void main_loop(Accumulators* acc, const Input* a, const Input* b, Position tile, __local float4* shared) {
    float dots[TILE_M][ROWS];
    EACH(i, TILE_M) EACH(j, ROWS) dots[i][j] = 0;
    accumulate(dots, a, b, tile, shared);
#if SLICES == 1
    EACH_VECTOR(i, j) acc->at[i][j].all = dots[i][j];
#else
    const int lanes = summed_lanes(SLICES);
    if (lanes > 1) EACH(i, TILE_M) EACH(j, ROWS) dots[i][j] = SUBGROUP_SUM(dots[i][j]);
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(i, TILE_M) EACH(j, ROWS) SHARE(i, first_row() + j, slice()) = dots[i][j];
    barrier(CLK_LOCAL_MEM_FENCE);
    clear(acc);
    if (holds_accumulators()) UNROLL_BY(32) for (int other = 0; other < SLICES; other += lanes) {
        EACH_VECTOR(i, j) acc->at[i][j].all += SHARE(i, get_local_id(0) * THREAD_N + j, other);
    }
#endif
}

// ---- The store, an element at a time

#define STORE_GROUP 1
#define STORE_ROWS THREAD_M

INLINE Position first_store(void) {
    const Position first = {0, get_local_id(0) * THREAD_N};
    return first;
}

INLINE void fetch_store_group(StoreVector* vectors, const Accumulators* acc, int i, int j, __local char* unused) {
    vectors->all = acc->at[i][j].all;
}

INLINE Position store_offset(int i, int j, int v) {
    const Position offset = {i, j};
    return offset;
}

#include "gemm/entry_point.h"
