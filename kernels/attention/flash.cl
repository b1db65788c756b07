// The `flash` family: attention in `f32` on any device.
//
// The threads form groups of BLOCK, each of which takes THREAD_ROWS rows of the tile. For a block's scores, each thread
// of a group takes one key. For the weighted sum, it takes four columns of V, in every SLICES-th key.

#include "attention/job.h"

#define THREADS (TILE_ROWS / THREAD_ROWS * BLOCK)

// Local memory holds the tile of q, a block's scores, and two of each row's maxima: the last block's and this one's.
#define QUERY(row, chunk) shared[(row) * CHUNKS + (chunk)]
#define FLOATS ((__local float*)(shared + TILE_ROWS * CHUNKS))
#define SCORE(row, key) FLOATS[(row) * (BLOCK + 1) + (key)]
#define MAXIMUM(row) FLOATS[TILE_ROWS * (BLOCK + 1) + (row)]
#define LAST_MAXIMUM(row) MAXIMUM(TILE_ROWS + (row))

#define LOAD_CHUNK(row, chunk) WIDEN(KV_TYPE, 4, ((__global const ELEMENTS(KV_TYPE, 4)*)(row))[chunk])

// The scores of one key. It is not read if it is masked in all these rows.
INLINE void score_key(float scores[THREAD_ROWS], const Job* job, int top, int key, __local const float4* shared) {
    bool is_wanted = false;
    EACH(r, THREAD_ROWS) {
        scores[r] = mask_at(job, ROW_OF(const ushort, job, mask, top + r), key);
        is_wanted |= scores[r] != -INFINITY;
    }
    if (!is_wanted) return;
    __global const KV_Element* row = KEY_OF(job, k, key);
    UNROLL_BY(8) for (int chunk = 0; chunk < CHUNKS; chunk++) {
        const float4 k = LOAD_CHUNK(row, chunk);
        EACH(r, THREAD_ROWS) {
            const float4 q = QUERY(top + r, chunk);
            scores[r] = scores[r] + q.x * k.x + q.y * k.y + q.z * k.z + q.w * k.w;
        }
    }
}

// Raises a row's maximum to the block's. It returns whether the block has a key that is not masked.
INLINE bool raise_maximum(int row, __local float4* shared) {
    float4 largest = -INFINITY;
    bool has_key = false;
    for (int key = 0; key < BLOCK; key += 4) {
        const float4 four =
            LITERAL(float4)(SCORE(row, key), SCORE(row, key + 1), SCORE(row, key + 2), SCORE(row, key + 3));
        largest = fmax(largest, four);
        has_key |= any(four != -INFINITY);
    }
    LAST_MAXIMUM(row) = MAXIMUM(row);
    MAXIMUM(row) = fmax(MAXIMUM(row), fmax(fmax(largest.x, largest.y), fmax(largest.z, largest.w)));
    return has_key;
}

INLINE void main_loop(const Job* job, __local float4* shared) {
    const int thread = get_local_id(0), top = thread / BLOCK * THREAD_ROWS, own = thread % BLOCK;
    const int chunk = own % CHUNKS, slice = own / CHUNKS;
    for (int item = thread; item < TILE_ROWS * CHUNKS; item += THREADS) {
        shared[item] = ((__global const float4*)ROW_OF(const float, job, q, item / CHUNKS))[item % CHUNKS] * job->scale;
    }
    if (thread < TILE_ROWS) MAXIMUM(thread) = NO_SCORE;
    float4 sums[THREAD_ROWS];
    float totals[THREAD_ROWS];
    EACH(r, THREAD_ROWS) sums[r] = 0, totals[r] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int first = job->first_key; first < job->end_key; first += BLOCK) {
        float scores[THREAD_ROWS];
        score_key(scores, job, top, first + own, shared);
        EACH(r, THREAD_ROWS) SCORE(top + r, own) = scores[r];
        barrier(CLK_LOCAL_MEM_FENCE);
        // The padding that ends a row of scores says whether any of them counts.
        if (thread < TILE_ROWS) SCORE(thread, BLOCK) = raise_maximum(thread, shared);
        barrier(CLK_LOCAL_MEM_FENCE);
        bool has_key = false;
        EACH(r, THREAD_ROWS) {
            const float correction = exp2(LAST_MAXIMUM(top + r) - MAXIMUM(top + r));
            sums[r] *= correction, totals[r] *= correction;
            SCORE(top + r, own) = exp2(scores[r] - MAXIMUM(top + r));
            has_key |= SCORE(top + r, BLOCK) != 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const int keys = has_key && slice < SLICES ? min(job->end_key - first, BLOCK) : 0;
        UNROLL_BY(8) for (int key = slice; key < keys; key += SLICES) {
            const float4 v = LOAD_CHUNK(KEY_OF(job, v, first + key), chunk);
            EACH(r, THREAD_ROWS) sums[r] += SCORE(top + r, key) * v, totals[r] += SCORE(top + r, key);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    float maxima[THREAD_ROWS];
    EACH(r, THREAD_ROWS) maxima[r] = MAXIMUM(top + r);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice < SLICES) EACH(r, THREAD_ROWS) {
        PARTIAL_AT(shared, slice, top + r)[chunk] = sums[r];
        if (chunk == 0) PARTIAL_AT(shared, slice, top + r)[CHUNKS] = LITERAL(float4)(maxima[r], totals[r], 0.0f, 0.0f);
    }
}

#include "attention/entry_point.h"
