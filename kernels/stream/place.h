// Where element number `index` of some axes lies, counted with the last axis fastest. `rank` is a constant.

INLINE long place(uint index, int rank, const Divisor* lengths, const long* strides) {
    long at = 0;
    EACH(inner, rank - 1) {
        const int axis = rank - 1 - inner;
        const uint outer = quotient(index, lengths[axis]);
        at += (index - outer * lengths[axis].value) * strides[axis];
        index = outer;
    }
    return at + index * strides[0];
}
