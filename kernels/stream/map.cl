// Sets each element of an output to `apply` of the same element of every input.
//
// Elements are numbered through RANK axes and taken in packs. A work-item reads UNROLL packs of all inputs before it
// writes any, so that many loads are in flight, and so that an input may be the output itself.
//
// INPUTS(X) and OUTPUT(X) give X(number, walk) for each operand, and AXES(X, number) gives X(number, axis) for each
// axis. With WHOLE_ROWS, no pack reaches into the next row.

// How a pack lies in an operand: at its own number; in one piece; in one element; anyhow.
enum { FLAT, ROWS, SPLAT, LOOSE };

typedef struct {
    Divisor lengths[RANK];
    long strides[OPERANDS][RANK];
} Axes;

INLINE long element(const Axes* axes, int operand, int walk, uint index) {
    return walk == FLAT ? index : place(index, RANK, axes->lengths, axes->strides[operand]);
}

INLINE long element_of_pack(const Axes* axes, int operand, uint index, int e) {
    if (WHOLE_ROWS) return element(axes, operand, LOOSE, index) + e * axes->strides[operand][RANK - 1];
    return element(axes, operand, LOOSE, index + e);
}

INLINE Items read_pack(__global const Item* start, const Axes* axes, int operand, int walk, uint index) {
    if (walk == FLAT || walk == ROWS) return load_pack(start + element(axes, operand, walk, index));
    if (walk == SPLAT) return (Items)(start[element(axes, operand, walk, index)]);
    Pack pack;
    EACH(e, WIDTH) pack.each[e] = start[element_of_pack(axes, operand, index, e)];
    return pack.all;
}

INLINE void write_pack(__global Item* start, const Axes* axes, int operand, int walk, uint index, Items items) {
    const Pack pack = {items};
    if (walk == LOOSE) EACH(e, WIDTH) start[element_of_pack(axes, operand, index, e)] = pack.each[e];
    else store_pack(start + element(axes, operand, walk, index), items);
}

#define LENGTH_PARAMETER(unused, axis) , long length_##axis
#define STRIDE_PARAMETER(n, axis) , long stride_##n##_##axis
#define OPERAND_PARAMETERS(n, walk) , __global Item* buffer_##n, long offset_##n AXES(STRIDE_PARAMETER, n)

#define SET_LENGTH(unused, axis) axes.lengths[axis] = divisor(length_##axis);
#define SET_STRIDE(n, axis) axes.strides[n][axis] = stride_##n##_##axis;
#define SET_OPERAND(n, walk) buffer_##n += offset_##n; AXES(SET_STRIDE, n)

#define READ_PACK(n, walk) held[u][n] = read_pack(buffer_##n, &axes, n, walk, index);
#define WRITE_PACK(n, walk) write_pack(buffer_##n, &axes, n, walk, index, apply(held[u]));
#define READ_ONE(n, walk) one[n] = (Items)(buffer_##n[element(&axes, n, walk, index)]);
#define WRITE_ONE(n, walk) buffer_##n[element(&axes, n, walk, index)] = result.each[0];

KERNEL_OF(GROUP)
void map(uint count, uint passes AXES(LENGTH_PARAMETER, 0) INPUTS(OPERAND_PARAMETERS) OUTPUT(OPERAND_PARAMETERS)) {
    Axes axes;
    AXES(SET_LENGTH, 0) INPUTS(SET_OPERAND) OUTPUT(SET_OPERAND)

    const uint in_packs = count / WIDTH * WIDTH, apart = GROUP * WIDTH;
    uint first = (uint)get_group_id(0) * passes * UNROLL * apart + (uint)get_local_id(0) * WIDTH;
    for (uint pass = 0; pass < passes && first < in_packs; pass++, first += UNROLL * apart) {
        Items held[UNROLL][OPERANDS];
        EACH(u, UNROLL) {
            const uint index = first + u * apart;
            if (index < in_packs) { INPUTS(READ_PACK) }
        }
        EACH(u, UNROLL) {
            const uint index = first + u * apart;
            if (index < in_packs) { OUTPUT(WRITE_PACK) }
        }
    }

    for (uint index = in_packs + get_global_id(0); index < count; index += get_global_size(0)) {
        Items one[OPERANDS];
        INPUTS(READ_ONE)
        const Pack result = {apply(one)};
        OUTPUT(WRITE_ONE)
    }
}
