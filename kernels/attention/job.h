// What the attention kernels share: y = softmax(scale * q * k^T + mask) * v, with no matrix of scores in memory
// (FlashAttention).
//
// The query heads that share a head of K and V form one matrix. Its row r is query r / group of head r % group, so a
// tile of TILE_ROWS rows reads K and V once for all of them. A job is one work-group's tile and range of keys. It walks
// the keys in blocks, and keeps each row's running maximum, its total of exponentials, and its weighted sum of V.
//
// Scores are counted in powers of two. A row whose keys are all masked gives zeros.

#include "common/divide.h"

typedef ELEMENTS(KV_TYPE, 1) KV_Element;
typedef ELEMENTS(Y_TYPE, 1) Y_Element;

#define LOG2_E 1.44269504f

// The maximum of a row that has met no score. It is finite, so that subtracting it from -INFINITY gives no NaN.
#define NO_SCORE (-0x1p127f)

// A tensor has the axes batch entry, head, row and element. Its rows are contiguous.
#define TENSOR_PARAMETERS(name, Type) \
    __global Type* restrict name, long name##_offset, long name##_batch, long name##_head, long name##_row
#if HAS_MASK
#define MASK_PARAMETERS TENSOR_PARAMETERS(mask, const ushort),
#else
#define MASK_PARAMETERS
#endif
#define ATTENTION_PARAMETERS \
    TENSOR_PARAMETERS(q, const float), TENSOR_PARAMETERS(k, const KV_Element), TENSOR_PARAMETERS(v, const KV_Element), \
    MASK_PARAMETERS TENSOR_PARAMETERS(y, Y_Element), float scale, int rows, int keys, long group, long kv_heads, \
    long tiles, long splits, int split_keys, __global float4* partials, __global uint* counters

typedef struct {
    __global const void* origin;
    long head_stride, row_stride;
} Tensor;

typedef struct {
    Tensor q, k, v, mask, y;
    Divisor group;
    float scale;
    // The tile's number among all, its first row within its matrix, and its rows that exist.
    uint tile;
    int first_row, rows;
    uint split, splits;
    int first_key, end_key;
} Job;

#define TENSOR_AT(name, head) \
    {name + name##_offset + entry * name##_batch + (head) * name##_head, name##_head, name##_row}
#if HAS_MASK
#define MASK_AT(head) TENSOR_AT(mask, head)
#else
#define MASK_AT(head) {0, 0, 0}
#endif

// Declares the job with this number. The splits of a tile are neighbours, and so are the tiles of a head.
#define DECLARE_JOB(job, number) \
    const uint tile = quotient(number, divisor(splits)), split = (number) - tile * (uint)splits; \
    const uint matrix = quotient(tile, divisor(tiles)), entry = quotient(matrix, divisor(kv_heads)); \
    const uint kv_head = matrix - entry * (uint)kv_heads, head = kv_head * (uint)group; \
    const int first_row = (tile - matrix * (uint)tiles) * TILE_ROWS, first_key = split * split_keys; \
    const Job job = { \
        TENSOR_AT(q, head), TENSOR_AT(k, kv_head), TENSOR_AT(v, kv_head), MASK_AT(head), TENSOR_AT(y, head), \
        divisor(group), scale * LOG2_E, tile, first_row, min(rows - first_row, TILE_ROWS), split, (uint)splits, \
        first_key, min(first_key + split_keys, keys), \
    }

// Where a row of the tile lies in q, the mask or y. Past the last row, the last is read again.
INLINE long row_offset(const Job* job, const Tensor* tensor, int row) {
    const uint number = job->first_row + min(row, job->rows - 1), query = quotient(number, job->group);
    return query * tensor->row_stride + (number - query * job->group.value) * tensor->head_stride;
}

#define ROW_OF(Type, job, name, row) ((__global Type*)(job)->name.origin + row_offset(job, &(job)->name, row))
#define KEY_OF(job, name, key) ((__global const KV_Element*)(job)->name.origin + (key) * (job)->name.row_stride)

// What the mask adds to a score. Keys past the job's last are masked too.
INLINE float mask_at(const Job* job, __global const ushort* row, int key) {
#if HAS_MASK
    return f16_to_float(key < job->end_key ? row[key] : (ushort)0xFC00) * LOG2_E;
#else
    return key < job->end_key ? 0 : -INFINITY;
#endif
}

// A main loop leaves SLICES partial results for each row in local memory, each over its own keys. One is the weighted
// sum in CHUNKS vectors, and then a vector that starts with the maximum and the total.
#define CHUNKS (DEPTH / 4)
#define PARTIAL_AT(results, slice, row) ((results) + ((slice) * TILE_ROWS + (row)) * (CHUNKS + 1))
