// The `lanes` family: softmax, normalization, RoPE, and gathers and scatters of rows. A row passes through these steps,
// each of which is optional:
//
//   gather    reads the row of x that an index names. One outside x gives NaN, or zeros if it is PADDED
//   SOFTMAX   of scale * x + mask. Or else RMS_NORM or LAYER_NORM
//   weight    multiplies it, and then `bias` is added
//   ROPE      rotates pairs of its first `rotated` elements by position * frequency / factor
//   SCALED    divides it by a power of two that fits it to `f16`, which follows the row as a float
//   scatter   writes it to the row of y that an index names
//
// ROW_THREADS threads share a row, in vectors of WIDTH. Each statistic is one pass over the row, which the next pass
// finds in the cache. A thread writes only what it has read itself, after the last barrier, so y may be x.
//
// OPERANDS(X) gives X(name, type) for each operand. Rows are contiguous, and numbered through RANK axes: 2 or 4.

#include "common/divide.h"

#define ELEMENTS_i32(width) int

typedef NUMBERS(WIDTH) Numbers;
typedef INDEXABLE(WIDTH) Vector;

#define ROW_FIELD(name, type) __global ELEMENTS(type, 1)* name;

// A normalization makes (x - shift) * factor of an element, or for softmax exp(x - shift) * factor.
typedef struct {
    OPERANDS(ROW_FIELD)
    uint length;
    Real scale, shift, factor;
} Row;

#define VECTOR_AT(type, address) (*(__global ELEMENTS(type, WIDTH)*)(address))
#define LOAD(type, address) WIDEN(type, WIDTH, VECTOR_AT(type, address))
#define STORE(address, numbers) (VECTOR_AT(Y_TYPE, address) = NARROW(Y_TYPE, WIDTH, numbers))

INLINE uint lane(void) {
    return (uint)get_local_id(0) % ROW_THREADS;
}

#define EACH_VECTOR(at, first, end) \
    UNROLL_BY(UNROLL) for (uint at = (first) + lane() * WIDTH; at < (end); at += ROW_THREADS * WIDTH)

// ---- Statistics

#define COMBINED(one, other) (is_maximum ? fmax(one, other) : (one) + (other))
#define FAN_IN 8

// The sum or the maximum over a row's threads, in a tree. Every thread gets the same bits.
INLINE Real over_row(Numbers numbers, bool is_maximum, __local Real* shared) {
    Vector own = {numbers};
    EACH(e, WIDTH - 1) own.each[0] = COMBINED(own.each[0], own.each[e + 1]);
    Real result = own.each[0];
#if ROW_THREADS >= 2
    __local Real* partials = shared + (get_local_id(0) - lane());
    barrier(CLK_LOCAL_MEM_FENCE);
    partials[lane()] = result;
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(level, LEVELS) {
        const uint nodes = ROW_THREADS / FAN_IN >> 3 * level;
        if (lane() < nodes) {
            EACH(child, FAN_IN - 1) result = COMBINED(result, partials[lane() + (child + 1) * nodes]);
            partials[lane()] = result;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    result = partials[0];
    EACH(node, (ROW_THREADS >> 3 * LEVELS) - 1) result = COMBINED(result, partials[node + 1]);
#endif
    return result;
}

INLINE Numbers input(const Row* row, uint at) {
    const Numbers x = LOAD(X_TYPE, row->x + at);
#if HAS_MASK
    return x * row->scale + LOAD(MASK_TYPE, row->mask + at);
#elif SOFTMAX
    return x * row->scale;
#else
    return x;
#endif
}

// Sets the row's shift and factor. `parameter` is softmax's scale, or a normalization's epsilon.
INLINE void measure(Row* row, Real parameter, __local Real* shared) {
    row->scale = parameter, row->shift = 0;
    Numbers sums = 0;
#if SOFTMAX
    Numbers largest = -INFINITY;
    EACH_VECTOR(at, 0, row->length) largest = fmax(largest, input(row, at));
    row->shift = over_row(largest, true, shared);
    EACH_VECTOR(at, 0, row->length) sums += exp(input(row, at) - row->shift);
    row->factor = 1 / over_row(sums, false, shared);
#elif RMS_NORM || LAYER_NORM
#if LAYER_NORM
    EACH_VECTOR(at, 0, row->length) sums += input(row, at);
    row->shift = over_row(sums, false, shared) / row->length;
    sums = 0;
#endif
    EACH_VECTOR(at, 0, row->length) {
        const Numbers centred = input(row, at) - row->shift;
        sums += centred * centred;
    }
    row->factor = rsqrt(over_row(sums, false, shared) / row->length + parameter);
#endif
}

INLINE Numbers normalized(const Row* row, uint at) {
    Numbers x = input(row, at);
#if SOFTMAX
    x = exp(x - row->shift) * row->factor;
#elif RMS_NORM || LAYER_NORM
    x = (x - row->shift) * row->factor;
#endif
#if HAS_WEIGHT
    x *= LOAD(WEIGHT_TYPE, row->weight + at);
#endif
#if HAS_BIAS
    x += LOAD(BIAS_TYPE, row->bias + at);
#endif
    return x;
}

// ---- RoPE. Pair i is elements 2i and 2i + 1 if INTERLEAVED, and otherwise elements i and i + rotated / 2.
#if ROPE

INLINE void rotate_pairs(const Row* row, uint rotated, Real magnitude) {
    const Real position = *row->positions;
    UNROLL_BY(1) for (uint pair = lane() * WIDTH; pair < rotated / 2; pair += ROW_THREADS * WIDTH) {
        const uint first = INTERLEAVED ? 2 * pair : pair, second = first + (INTERLEAVED ? WIDTH : rotated / 2);
        union { Numbers vectors[2]; Real each[2 * WIDTH]; } x = {{normalized(row, first), normalized(row, second)}};
        Numbers angles = position * LOAD(FREQUENCIES_TYPE, row->frequencies + pair);
#if HAS_FACTORS
        angles /= LOAD(FACTORS_TYPE, row->factors + pair);
#endif
        const Vector cosines = {cos(angles) * magnitude}, sines = {sin(angles) * magnitude};
        EACH(e, WIDTH) {
            const int one = INTERLEAVED ? 2 * e : e, other = one + (INTERLEAVED ? 1 : WIDTH);
            const Real real = x.each[one], imaginary = x.each[other];
            x.each[one] = real * cosines.each[e] - imaginary * sines.each[e];
            x.each[other] = real * sines.each[e] + imaginary * cosines.each[e];
        }
        STORE(row->y + first, x.vectors[0]);
        STORE(row->y + second, x.vectors[1]);
    }
}
#endif
#if SCALED

// The power of two whose inverse takes the row's largest magnitude to between 2^14 and 2^15.
INLINE float f16_scale(const Row* row, __local Real* shared) {
    Numbers largest = 0;
    EACH_VECTOR(at, 0, row->length) largest = fmax(largest, fabs(normalized(row, at)));
    return as_float((clamp(as_uint(over_row(largest, true, shared)) >> 23, 15u, 254u) - 14) << 23);
}
#endif

// ---- The kernel. An index outside its table gathers NaN, or scatters nothing.

// Each argument costs the host some time at every launch, so a kernel has only those that it reads.
#if RANK == 2
#define AXES(X, name) X(name, 0) X(name, 1)
#define LENGTH_PARAMETERS long length_1
#define LENGTHS {divisor(length_1)}
#else
#define AXES(X, name) X(name, 0) X(name, 1) X(name, 2) X(name, 3)
#define LENGTH_PARAMETERS long length_1, long length_2, long length_3
#define LENGTHS {divisor(length_1), divisor(length_2), divisor(length_3)}
#endif
#if SOFTMAX || RMS_NORM || LAYER_NORM
#define NORMALIZATION_PARAMETERS , Real parameter
#else
#define NORMALIZATION_PARAMETERS
#define parameter 0
#endif
#if ROPE
#define ROPE_PARAMETERS , uint rotated, Real magnitude
#else
#define ROPE_PARAMETERS
#define rotated 0
#endif
#if GATHERS || SCATTERS
#define TABLE_PARAMETERS , long table_rows, long table_pitch
#else
#define TABLE_PARAMETERS
#endif

#define STRIDE_PARAMETER(name, axis) , long name##_##axis
#define OPERAND_PARAMETERS(name, type) \
    , __global ELEMENTS(type, 1)* name, long name##_offset AXES(STRIDE_PARAMETER, name)
#define STEP(name, axis) + index[axis] * name##_##axis
#define SET_ROW(name, type) row.name = name + name##_offset AXES(STEP, name);

KERNEL_OF(GROUP)
void rows(uint count, uint length NORMALIZATION_PARAMETERS ROPE_PARAMETERS TABLE_PARAMETERS,
          LENGTH_PARAMETERS OPERANDS(OPERAND_PARAMETERS)) {
    LOCAL Real shared[GROUP];
    // Threads past the last row must reach the barriers too, so they read that row again.
    const uint number = (uint)get_group_id(0) * (GROUP / ROW_THREADS) + (uint)get_local_id(0) / ROW_THREADS;
    const Divisor lengths[RANK - 1] = LENGTHS;
    uint index[RANK];
    index[RANK - 1] = min(number, count - 1);
    EACH(inner, RANK - 1) {
        const int axis = RANK - 1 - inner;
        index[axis - 1] = quotient(index[axis], lengths[axis - 1]);
        index[axis] -= index[axis - 1] * lengths[axis - 1].value;
    }
    Row row;
    OPERANDS(SET_ROW)
    row.length = length;
#if GATHERS || SCATTERS
    const bool is_inside = *row.indices >= 0 && *row.indices < table_rows;
    if (is_inside) row.INDEXED += *row.indices * table_pitch;
#else
    const bool is_inside = true;
#endif

    measure(&row, parameter, shared);
#if SCALED
    const float scale = f16_scale(&row, shared), inverse = as_float(2 * as_uint(1.0f) - as_uint(scale));
    if (number < count && lane() == 0) *(__global float*)(row.y + length) = scale;
#else
    const Real inverse = 1;
#endif
    if (number >= count || (SCATTERS && !is_inside)) return;
#if ROPE
    rotate_pairs(&row, rotated, magnitude);
#endif
    const Numbers outside = (Numbers)(PADDED ? 0.0f : NAN);
    EACH_VECTOR(at, rotated, length) STORE(row.y + at, is_inside ? normalized(&row, at) * inverse : outside);
}
