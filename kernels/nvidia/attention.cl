// The `flash_mma` family: attention on tensor cores, for K and V of 16 bits.
//
// A warp takes 16 rows of the tile, whose queries stay in registers. A pipeline of `cp.async` brings blocks of K and V
// into local memory, and SLICES groups of warps take WARP_KEYS keys of each. The accumulators of the scores have the
// layout of the instruction's A, so the probabilities go from one multiplication to the next in registers.

#include "attention/job.h"
#include "nvidia/ptx/warp.h"
#include "nvidia/ptx/shuffle.h"
#include "nvidia/ptx/cp_async.h"
#include "nvidia/ptx/mma.h"

#define ROW_WARPS (TILE_ROWS / 16)
#define THREADS (ROW_WARPS * SLICES * WARP)
#define BLOCK (SLICES * WARP_KEYS)

// ---- A stage: a block of K, and then of V. The padding puts eight rows in different banks.

#define PITCH (2 * DEPTH + 16)
#define STAGE_BYTES (2 * BLOCK * PITCH)

// Starts to copy the keys from `first` on. Those past the job's last become zeros.
INLINE void copy_stage(__local char* stage, const Job* job, int first) {
    if (first < job->end_key) EACH(pass, (BLOCK * DEPTH / 8 + THREADS - 1) / THREADS) {
        const uint item = (uint)get_local_id(0) + pass * THREADS, key = item / (DEPTH / 8), at = item % (DEPTH / 8) * 8;
        const int source = min(first + (int)key, job->end_key - 1);
        const uint target = SHARED(stage) + key * PITCH + 2 * at;
        const bool is_inside = source == first + key;
        CP_ASYNC_IF(key < BLOCK, target, KEY_OF(job, k, source) + at, is_inside);
        CP_ASYNC_IF(key < BLOCK, target + BLOCK * PITCH, KEY_OF(job, v, source) + at, is_inside);
    }
    cp_async_commit();
}

// ---- A warp's state, in the layout of ptx/mma.h. A lane has rows g and g + 8.

typedef union {
    float4 all;
    float2 rows[2];
} Fragment;

typedef struct {
    uint4 queries[DEPTH / 16];
    Fragment sums[DEPTH / 8];
    float scales[2], maxima[2], totals[2];
} State;

INLINE uint packed(float2 pair) {
    return as_uint(NARROW(KV_TYPE, 2, pair));
}

// Each query is divided by a power of two before it is rounded, so that none overflows `f16`.
INLINE void load_queries(State* state, const Job* job, int row) {
    uint pairs[2][DEPTH / 8];
    EACH(r, 2) {
        __global const float2* query = (__global const float2*)ROW_OF(const float, job, q, row + 8 * r) + lane() % 4;
        float2 held[DEPTH / 8], largest = 0;
        EACH(j, DEPTH / 8) held[j] = query[4 * j], largest = fmax(largest, fabs(held[j]));
        const uint power = (clamp(as_uint(quad_max(fmax(largest.x, largest.y))) >> 23, 64u, 254u) - 14) << 23;
        EACH(j, DEPTH / 8) pairs[r][j] = packed(held[j] * as_float(2 * as_uint(1.0f) - power));
        state->scales[r] = job->scale * as_float(power);
    }
    EACH(i, DEPTH / 16) {
        state->queries[i] = LITERAL(uint4)(pairs[0][2 * i], pairs[1][2 * i], pairs[0][2 * i + 1], pairs[1][2 * i + 1]);
    }
}

// One instruction, where `exp2` takes more for the sake of subnormal results.
INLINE float power_of_two(float exponent) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
}

// The probabilities are this many times too large, and so is their total. Fewer are then subnormal in `f16`.
#define HEADROOM 0x1p14f

// Turns a block's scores into probabilities, and rescales what the rows have gathered to their new maxima.
INLINE void online_softmax(State* state, Fragment scores[WARP_KEYS / 8], const Fragment masks[WARP_KEYS / 8]) {
    EACH(r, 2) {
        float maximum = state->maxima[r];
        EACH(j, WARP_KEYS / 8) {
            scores[j].rows[r] = fma(scores[j].rows[r], (float2)(state->scales[r]), masks[j].rows[r]);
            maximum = fmax(maximum, fmax(scores[j].rows[r].x, scores[j].rows[r].y));
        }
        maximum = quad_max(maximum);
        const float correction = power_of_two(state->maxima[r] - maximum);
        state->maxima[r] = maximum, state->totals[r] *= correction;
        EACH(j, DEPTH / 8) state->sums[j].rows[r] *= correction;
        EACH(j, WARP_KEYS / 8) {
            const float2 exponents = scores[j].rows[r] - maximum;
            scores[j].rows[r] = LITERAL(float2)(power_of_two(exponents.x), power_of_two(exponents.y)) * HEADROOM;
            state->totals[r] += scores[j].rows[r].x + scores[j].rows[r].y;
        }
    }
}

// `keys` is this warp's first row of K in a stage.
INLINE void attend(State* state, __local const char* keys, const Fragment masks[WARP_KEYS / 8]) {
    Fragment scores[WARP_KEYS / 8];
    EACH(j, WARP_KEYS / 8) scores[j].all = 0;
    __local const char* k = keys + (lane() % 8 + lane() / 16 * 8) * PITCH + lane() / 8 % 2 * 16;
    EACH(i, DEPTH / 16) EACH(j, WARP_KEYS / 16) {
        const uint4 b = ldmatrix(k + 16 * j * PITCH + 32 * i, false);
        scores[2 * j].all = mma(state->queries[i], LOWER(b), scores[2 * j].all);
        scores[2 * j + 1].all = mma(state->queries[i], UPPER(b), scores[2 * j + 1].all);
    }
    online_softmax(state, scores, masks);
    __local const char* v = keys + (BLOCK + lane() % 16) * PITCH + lane() / 16 * 16;
    EACH(j, WARP_KEYS / 16) {
        const Fragment left = scores[2 * j], right = scores[2 * j + 1];
        const uint4 a =
            LITERAL(uint4)(packed(left.rows[0]), packed(left.rows[1]), packed(right.rows[0]), packed(right.rows[1]));
        EACH(i, DEPTH / 16) {
            const uint4 b = ldmatrix(v + 16 * j * PITCH + 32 * i, true);
            state->sums[2 * i].all = mma(a, LOWER(b), state->sums[2 * i].all);
            state->sums[2 * i + 1].all = mma(a, UPPER(b), state->sums[2 * i + 1].all);
        }
    }
}

// The stage that was read last is refilled, after the barrier that shows all warps to be done with it.
INLINE void main_loop(const Job* job, __local float4* shared) {
    __local char* stages = (__local char*)shared;
    EACH(stage, STAGES - 1) copy_stage(stages + stage * STAGE_BYTES, job, job->first_key + stage * BLOCK);
    const uint own_warp = warp(), slice = own_warp / ROW_WARPS, row = own_warp % ROW_WARPS * 16 + lane() / 4;
    State state;
    load_queries(&state, job, row);
    EACH(j, DEPTH / 8) state.sums[j].all = 0;
    EACH(r, 2) state.maxima[r] = NO_SCORE, state.totals[r] = 0;
    __global const ushort* mask[2] = {ROW_OF(const ushort, job, mask, row), ROW_OF(const ushort, job, mask, row + 8)};

    uint reading = 0, filling = (STAGES - 1) * STAGE_BYTES;
    UNROLL_BY(1) for (int first = job->first_key; first < job->end_key; first += BLOCK) {
        Fragment masks[WARP_KEYS / 8];
        bool is_wanted = false;
        EACH(j, WARP_KEYS / 8) EACH(r, 2) {
            const int key = first + slice * WARP_KEYS + 8 * j + lane() % 4 * 2;
            masks[j].rows[r] = LITERAL(float2)(mask_at(job, mask[r], key), mask_at(job, mask[r], key + 1));
            is_wanted |= masks[j].rows[r].x != -INFINITY | masks[j].rows[r].y != -INFINITY;
        }
        CP_ASYNC_WAIT(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);
        copy_stage(stages + filling, job, first + (STAGES - 1) * BLOCK);
        if (any_lane(is_wanted)) attend(&state, stages + reading + slice * WARP_KEYS * PITCH, masks);
        filling = reading;
        reading = reading == (STAGES - 1) * STAGE_BYTES ? 0 : reading + STAGE_BYTES;
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(r, 2) {
        __local float2* partial = (__local float2*)PARTIAL_AT(shared, slice, row + 8 * r) + lane() % 4;
        EACH(j, DEPTH / 8) partial[4 * j] = state.sums[j].rows[r];
        const float total = quad_sum(state.totals[r]);
        if (lane() % 4 == 0) partial[DEPTH / 2] = LITERAL(float2)(state.maxima[r], total);
    }
}

#include "attention/entry_point.h"
