// How the kernels of an emulated GEMM read its inputs. A line is a row of A or a column of B.
//
// A work-group takes a few neighbouring lines, and cuts each into as many slices as it has threads for. That number is
// a power of two. A thread reads a chunk at a time: CHUNK reals of neighbouring k. A complex number counts as two
// reals, since each part of a complex dot product is a real one of twice the length.
//
// The host defines THREADS, CHUNK and FEWEST_SLICE_BITS.

#include "gemm/operands.h"

#define FEWEST_SLICES (1 << FEWEST_SLICE_BITS)
#define REALS_PER_NUMBER (int)(sizeof(Number) / sizeof(Real))
#define CHUNK_K (CHUNK / REALS_PER_NUMBER)

typedef union {
    Real reals[CHUNK];
    Number numbers[CHUNK_K];
    NUMBERS(WIDEST_LOAD) vectors[CHUNK_K / WIDEST_LOAD];
} Chunk;

// One batch entry of A or B, with its layout class.
typedef struct {
    Input input;
    bool along_k, is_aligned, is_conjugated;
} Matrix;

#define MATRIX(name, entry) {INPUT_##name(entry, 0, k), name##_ALONG_K, name##_IN_VECTORS, name##_CONJUGATED}

// A thread's line, by its number in the matrix and in the work-group, and which of that line's slices it takes.
typedef struct {
    int x, line, slice, slices;
} Place;

// Neighbouring threads follow the input's own order. Across it, a warp takes eight lines by four chunks, so that it
// reads and writes whole sectors.
INLINE Place place_in(bool along_k, int group, int slice_bits) {
    const int thread = get_local_id(0), slices = 1 << slice_bits, lines = THREADS >> slice_bits;
    const int side_bits = along_k ? 0 : min(3, 31 - (int)clz((uint)lines));
    const int line = (thread >> (side_bits + slice_bits) << side_bits) + (thread & ((1 << side_bits) - 1));
    const Place place = {group * lines + line, line, thread >> side_bits & (slices - 1), slices};
    return place;
}

// What lies past an edge is zero.
INLINE Chunk load_chunk(const Matrix* matrix, int x, int k) {
    const Input* input = &matrix->input;
    __global const Number* first = ELEMENTS_OF(Number, input) + x * input->stride_x + k * input->stride_k;
    const int left = x < input->size_x ? input->size_k - k : 0;
    Chunk chunk;
    EACH(e, CHUNK) chunk.reals[e] = 0;
    if (matrix->is_aligned) {
        __global const NUMBERS(WIDEST_LOAD)* vectors = (__global const NUMBERS(WIDEST_LOAD)*)first;
        EACH(v, CHUNK_K / WIDEST_LOAD) if (v * WIDEST_LOAD < left) chunk.vectors[v] = vectors[v];
    } else {
        EACH(e, CHUNK_K) if (e < left) chunk.numbers[e] = first[e * input->stride_k];
    }
    if (matrix->is_conjugated) EACH(e, CHUNK_K) chunk.numbers[e] = CONJUGATE(1, chunk.numbers[e]);
    return chunk;
}
