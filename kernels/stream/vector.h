// Vectors of WIDTH neighbouring elements of a tensor, and their positions. The plan names three types: Element, a
// vector Elements of WIDTH of them, and a vector Access with the bytes of one load. A vector in memory is aligned only
// as its accesses are.

#include "common/divide.h"

#define ACCESSES (int)(sizeof(Elements) / sizeof(Access))

typedef union {
    Elements all;
    Access accesses[ACCESSES];
    Element each[WIDTH];
} Vector;
#if !NATIVE_WIDE_ACCESS

#define load_access(address) (*(address))
#define store_access(address, value) (*(address) = (value))
#endif

INLINE Elements load_vector(__global const Element* address) {
    Vector vector;
    EACH(i, ACCESSES) vector.accesses[i] = load_access((__global const Access*)address + i);
    return vector.all;
}

INLINE void store_vector(__global Element* address, Elements elements) {
    const Vector vector = {elements};
    EACH(i, ACCESSES) store_access((__global Access*)address + i, vector.accesses[i]);
}

// The offset of element number `index` of some axes, counted with the last axis fastest. `rank` is a constant.
INLINE long offset_of(uint index, int rank, const Divisor* lengths, const long* strides) {
    long at = 0;
    EACH(inner, rank - 1) {
        const int axis = rank - 1 - inner;
        const uint outer = quotient(index, lengths[axis]);
        at += (index - outer * lengths[axis].value) * strides[axis];
        index = outer;
    }
    return at + index * strides[0];
}
