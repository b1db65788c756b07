// Moves the items of a batch between places that a table lists and a dense array, so that one launch can multiply them.
//
// An item is `lines` lines of `length` neighbouring elements, which start `pitch` apart at its place. LANES work-items
// share each SEGMENT elements of a line. The dense array has fewer than 2^31 elements.
#define ITEM_PARAMETERS __global const long* places, long first_place, long pitch, int items, int lines, int length

// Runs the statement that follows with `item`, and an element's positions `listed` and `dense`.
#define EACH_OWN_ELEMENT \
    const uint segments = (length + SEGMENT - 1) / SEGMENT, part = (uint)(get_global_id(0) / LANES); \
    const uint line = part / segments, item = line / lines, start = part % segments * SEGMENT; \
    if (item >= (uint)items) return; \
    const long shift = places[first_place + item] + (long)(line % lines) * pitch - (long)line * length; \
    const long end = line * length + min(start + SEGMENT, (uint)length); \
    for (long dense = line * length + start + get_global_id(0) % LANES, listed = dense + shift; dense < end; \
         dense += LANES, listed += LANES)

__kernel void gather(__global const Element* restrict input, __global Element* restrict copy, ITEM_PARAMETERS) {
    EACH_OWN_ELEMENT copy[dense] = input[listed];
}

// C = alpha * sums + beta * C, with each item's own pair of factors. Whatever has a factor of 0 is not read.
__kernel void scatter(__global Element* restrict c, __global const Number* restrict sums, ITEM_PARAMETERS) {
    __global const Number* factors = (__global const Number*)places;
    EACH_OWN_ELEMENT {
        const Number alpha = factors[2 * item], beta = factors[2 * item + 1];
        Number result = IS_ZERO(alpha) ? (Number)(0) : TIMES(1, alpha, sums[dense]);
        if (!IS_ZERO(beta)) result += TIMES(1, beta, WIDEN(1, c[listed]));
        c[listed] = NARROW(1, result);
    }
}
