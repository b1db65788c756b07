// The `qdots` family: a GEMV, or a few rows of A, by quantized weights on a CPU. Each work-item is a work-group of its
// own, and takes TILE_M rows of A by a range of rows of weights.
//
// It first copies those rows of A to scratch, in the order in which it decodes weights. Then it streams ROWS rows of
// weights at a time, and keeps their dot products in the lanes of vectors.

#include "quantized/block.h"

// The blocks whose scales are decoded together, in one vector: as many as a super-block has.
#define RUN 8
#define GROUPS (BLOCK / GROUP)

// Each dot product is spread over enough accumulators to hide the latency of an FMA.
#define CHAINS (TILE_M * ROWS >= 4 ? 1 : 4 / (TILE_M * ROWS))

// A row is a few short planes, which a CPU's own prefetcher finds too late. OpenCL's `prefetch` does nothing on PoCL.
#define PREFETCH(address) prefetch(address, 1)
#ifdef __x86_64__
#undef PREFETCH
#define PREFETCH __builtin_prefetch
#endif

// The scales and the mins of a run's groups.
typedef struct {
    INDEXABLE(RUN) at[GROUPS][2];
} RunScales;

// `scale_field` for a run. Past the last block, the last is read again.
INLINE void decode_scales(RunScales* scales, __global const uchar* row, uint k, uint first) {
    union { uint8 all; uint each[RUN]; } fields;
    __global const StoredScales* stored = (__global const StoredScales*)(row + SCALES_START(k)) + first;
    EACH(e, RUN) fields.each[e] = stored[SUPER_BLOCKS ? e : min(e, (int)(k / BLOCK - first) - 1)];
    const Header header = HEADER_AT(__global, row, k, first);
    EACH(group, GROUPS) EACH(which, 1 + HAS_MIN) {
        const uint8 bits = fields.all >> (group * (1 + HAS_MIN) + which) * SCALE_BITS & (1u << SCALE_BITS) - 1;
#if SUPER_BLOCKS
        const int8 integers = HAS_MIN ? as_int8(bits) : as_int8(bits << 24) >> 24;
        scales->at[group][which].all = convert_float8(integers) * f16_in(header.super, which);
#elif SCALE_BITS == 8
        scales->at[group][which].all = as_float8(SELECT(bits < 2u, (bits + 1u) << 21, (bits - 1u) << 23));
#else
        scales->at[group][which].all = f16_to_float8(convert_ushort8(bits));
#endif
    }
}

// Adds a block of each row of weights. `x` is that block of A, and `index` its place in the run.
INLINE void multiply_block(float8 dots[TILE_M][ROWS][CHAINS], __global const uchar* rows[ROWS], uint k, uint block,
                           const RunScales scales[ROWS], long index, __global const float8* x) {
    EACH(j, ROWS) {
        const Block codes = {load_plane(rows[j], LOW_BITS, block),
                             load_plane(rows[j] + HIGH_START(k), HIGH_BITS, block)};
#define FIELD(which) BY_HALVES(scales[j].at[0][which].each[index], scales[j].at[GROUPS - 1][which].each[index])
        const float8 scale = FIELD(0), min = HAS_MIN ? FIELD(1) : (float8)(0);
        EACH(e, 4) {
            const float8 code = codes_at(&codes, e, 0, 1, 0), weights = WEIGHT(code, scale, min);
            EACH(i, TILE_M) dots[i][j][e % CHAINS] += weights * x[4 * i + e];
        }
    }
}

INLINE void multiply_rows(const Output* c, const Input* b, Position corner, int end, __global const float8* x) {
    __global const uchar* rows[ROWS];
    float8 dots[TILE_M][ROWS][CHAINS];
    EACH(j, ROWS) rows[j] = row_at(b, corner.n + j);
    EACH(i, TILE_M) EACH(j, ROWS) EACH(chain, CHAINS) dots[i][j][chain] = 0;
    // While these rows are multiplied, the next ones are prefetched, an equal part with each block.
    const uint k = b->row_k, part = (b->stride_x - 1) / (k / BLOCK) + 1;
    long ahead = ROWS * b->stride_x;
    for (uint first = 0; first < k / BLOCK; first += RUN) {
        RunScales scales[ROWS];
        EACH(j, ROWS) decode_scales(&scales[j], rows[j], k, first);
        const long blocks = SUPER_BLOCKS ? RUN : min((uint)RUN, k / BLOCK - first);
        // Unrolled further, the loop would keep the scales in registers, and broadcast them with the vector units.
        UNROLL_BY(UNROLL) for (long index = 0; index < blocks; index++, x += 4 * TILE_M, ahead += part) {
            EACH(j, ROWS) PREFETCH(rows[j] + ahead);
            multiply_block(dots, rows, k, first + index, scales, index, x);
        }
    }
    EACH(i, TILE_M) EACH(j, ROWS) {
        EACH(chain, CHAINS - 1) dots[i][j][0] += dots[i][j][chain + 1];
        const float4 halves = LOWER(dots[i][j][0]) + UPPER(dots[i][j][0]);
        const float dot = (halves.x + halves.y) + (halves.z + halves.w);
        const int row = corner.m + i, column = corner.n + j;
        __global C_Element* target = c->origin + row * c->stride_m + column * c->stride_n;
        if (row < c->size_m && column < end) *target = EPILOGUE(1, ELEMENTS, c, row, column, *target, dot);
    }
}

// A task is TILE_M rows by `task_n` columns of one batch entry of C.
typedef struct {
    int entry;
    Position corner;
} Task;

INLINE Task task_at(int number, Position size, int task_n) {
    const int down = (size.m - 1) / TILE_M + 1, across = (size.n - 1) / task_n + 1;
    const Task task = {number / down / across, {number % down * TILE_M, number / down % across * task_n}};
    return task;
}

KERNEL_OF(1)
void gemm(GEMM_PARAMETERS, int tasks, int task_n, __global float8* restrict scratch) {
    __global float8* x = scratch + (long)get_group_id(0) * TILE_M * (k / 8);
    const Position whole = {m, n};
    for (long number = get_group_id(0); number < tasks; number += get_num_groups(0)) {
#if GROUPED
        FIND_IN_GROUP(Task, task, number, TILE_M, task_n, whole, task_at(group.tile, group.size, task_n));
        if (is_surplus) return;
#else
        const Task task = task_at(number, whole, task_n);
#endif
        const int entry = task.entry, top = task.corner.m, left = task.corner.n;
        const Input input_a = INPUT_A(entry, 0, k), input_b = INPUT_B(entry, 0, k);
        const Output output = OUTPUT_C(entry);
        for (int done = 0; done < k; done += BLOCK) EACH(i, TILE_M) EACH(e, 4) {
#define FOUR(offset) load_activations(&input_a, top, i, done + e / 2 * 8 + (offset))
            x[(long)done / 8 * TILE_M + 4 * i + e] = matching_activations(FOUR(0), FOUR(4), FOUR(16), FOUR(20), e % 2);
        }
        const int end = min(left + task_n, n);
        for (Position corner = {top, left}; corner.n < end; corner.n += ROWS) {
            multiply_rows(&output, &input_b, corner, end, x);
        }
    }
}
