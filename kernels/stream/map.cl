// Sets each element of an output to `apply` of the same element of every input.
//
// Elements are numbered through RANK axes and taken in vectors. A work-item reads UNROLL vectors of all inputs before
// it writes any, so that many loads are in flight, and so that an input may be the output itself.
//
// INPUTS(X) and OUTPUT(X) give X(number, pattern) for each operand, and AXES(X, number) gives X(number, axis) for each
// axis. With WHOLE_ROWS, no vector reaches into the next row.

#include "stream/vector.h"

#if COPY
// A copy changes no bit, and so takes any type.
INLINE Elements apply(const Elements* inputs) {
    return inputs[0];
}
#elif OF_INTEGERS
#define INPUT(number) inputs[number]

INLINE Elements apply(const Elements* inputs) {
    EXPRESSION(Elements)
}
#else
// EXPRESSION is computed in Reals, and rounded once.
#define INPUT(number) WIDEN(X_TYPE, WIDTH, inputs[number])

INLINE NUMBERS(WIDTH) evaluate(const Elements* inputs) {
    EXPRESSION(NUMBERS(WIDTH))
}

INLINE Elements apply(const Elements* inputs) {
    return NARROW(X_TYPE, WIDTH, evaluate(inputs));
}
#endif

// An operand's access pattern. A vector lies at its own index, is contiguous, is one element, or has any strides.
enum { FLAT, ROWS, BROADCAST, STRIDED };

typedef struct {
    Divisor lengths[RANK];
    long strides[OPERANDS][RANK];
} Axes;

INLINE long element_offset(const Axes* axes, int operand, int pattern, uint index) {
    return pattern == FLAT ? index : offset_of(index, RANK, axes->lengths, axes->strides[operand]);
}

INLINE long lane_offset(const Axes* axes, int operand, uint index, int e) {
    if (WHOLE_ROWS) return element_offset(axes, operand, STRIDED, index) + e * axes->strides[operand][RANK - 1];
    return element_offset(axes, operand, STRIDED, index + e);
}

INLINE Elements read_vector(__global const Element* start, const Axes* axes, int operand, int pattern, uint index) {
    if (pattern == FLAT || pattern == ROWS) return load_vector(start + element_offset(axes, operand, pattern, index));
    if (pattern == BROADCAST) return (Elements)(start[element_offset(axes, operand, pattern, index)]);
    Vector vector;
    EACH(e, WIDTH) vector.each[e] = start[lane_offset(axes, operand, index, e)];
    return vector.all;
}

INLINE void write_vector(__global Element* start, const Axes* axes, int operand, int pattern, uint index,
                         Elements elements) {
    const Vector vector = {elements};
    if (pattern == STRIDED) EACH(e, WIDTH) start[lane_offset(axes, operand, index, e)] = vector.each[e];
    else store_vector(start + element_offset(axes, operand, pattern, index), elements);
}

#define LENGTH_PARAMETER(unused, axis) , long length_##axis
#define STRIDE_PARAMETER(n, axis) , long stride_##n##_##axis
#define OPERAND_PARAMETERS(n, pattern) , __global Element* buffer_##n, long offset_##n AXES(STRIDE_PARAMETER, n)

#define SET_LENGTH(unused, axis) axes.lengths[axis] = divisor(length_##axis);
#define SET_STRIDE(n, axis) axes.strides[n][axis] = stride_##n##_##axis;
#define SET_OPERAND(n, pattern) buffer_##n += offset_##n; AXES(SET_STRIDE, n)

#define READ_VECTOR(n, pattern) held[u][n] = read_vector(buffer_##n, &axes, n, pattern, index);
#define WRITE_VECTOR(n, pattern) write_vector(buffer_##n, &axes, n, pattern, index, apply(held[u]));
#define READ_ONE(n, pattern) one[n] = (Elements)(buffer_##n[element_offset(&axes, n, pattern, index)]);
#define WRITE_ONE(n, pattern) buffer_##n[element_offset(&axes, n, pattern, index)] = result.each[0];

KERNEL_OF(GROUP)
void map(uint count, uint passes AXES(LENGTH_PARAMETER, 0) INPUTS(OPERAND_PARAMETERS) OUTPUT(OPERAND_PARAMETERS)) {
    Axes axes;
    AXES(SET_LENGTH, 0) INPUTS(SET_OPERAND) OUTPUT(SET_OPERAND)

    const uint vectorized = count / WIDTH * WIDTH, apart = GROUP * WIDTH;
    uint first = (uint)get_group_id(0) * passes * UNROLL * apart + (uint)get_local_id(0) * WIDTH;
    for (uint pass = 0; pass < passes && first < vectorized; pass++, first += UNROLL * apart) {
        Elements held[UNROLL][OPERANDS];
        EACH(u, UNROLL) {
            const uint index = first + u * apart;
            if (index < vectorized) { INPUTS(READ_VECTOR) }
        }
        EACH(u, UNROLL) {
            const uint index = first + u * apart;
            if (index < vectorized) { OUTPUT(WRITE_VECTOR) }
        }
    }

    // The first work-group takes the elements that fill no vector.
    for (uint index = vectorized + get_local_id(0); get_group_id(0) == 0 && index < count; index += GROUP) {
        Elements one[OPERANDS];
        INPUTS(READ_ONE)
        const Vector result = {apply(one)};
        OUTPUT(WRITE_ONE)
    }
}
