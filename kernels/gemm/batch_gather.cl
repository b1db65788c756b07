// Moves the entries of a batch between offsets that a table lists and a dense array, so that one launch can multiply
// them.
//
// An entry is `lines` lines of `length` neighbouring elements, which start `pitch` apart. LANES work-items share each
// SEGMENT elements of a line. The dense array has fewer than 2^31 elements.

typedef ELEMENTS(X_TYPE, 1) Element;

#define BATCH_PARAMETERS __global const long* offsets, long first_offset, long pitch, int batch, int lines, int length

// Runs the statement that follows with `entry`, and an element's positions `listed` and `dense`.
#define EACH_OWN_ELEMENT \
    const uint segments = (length + SEGMENT - 1) / SEGMENT, part = (uint)(get_global_id(0) / LANES); \
    const uint line = part / segments, entry = line / lines, start = part % segments * SEGMENT; \
    if (entry >= (uint)batch) return; \
    const long shift = offsets[first_offset + entry] + (long)(line % lines) * pitch - (long)line * length; \
    const long end = line * length + min(start + SEGMENT, (uint)length); \
    for (long dense = line * length + start + get_global_id(0) % LANES, listed = dense + shift; dense < end; \
         dense += LANES, listed += LANES)

__kernel void gather(__global const Element* restrict input, __global Element* restrict copy, BATCH_PARAMETERS) {
    EACH_OWN_ELEMENT copy[dense] = input[listed];
}

// C = alpha * acc + beta * C, with each entry's own pair of factors. Whatever has a factor of 0 is not read.
__kernel void scatter(__global Element* restrict c, __global const Number* restrict acc, BATCH_PARAMETERS) {
    __global const Number* factors = (__global const Number*)offsets;
    EACH_OWN_ELEMENT {
        const Number alpha = factors[2 * entry], beta = factors[2 * entry + 1];
        Number result = IS_ZERO(alpha) ? (Number)(0) : TIMES(1, alpha, acc[dense]);
        if (!IS_ZERO(beta)) result += TIMES(1, beta, WIDEN(X_TYPE, 1, c[listed]));
        c[listed] = NARROW(X_TYPE, 1, result);
    }
}
