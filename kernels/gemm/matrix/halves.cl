// `split` precision. A float x is cut into a high half, the nearest tf32, and a low half, which is the rest. Then
// a * b is taken as a.high * b.high + a.high * b.low + a.low * b.high, which is off by at most 8 * 2^-24 of it.

// The matrix units ignore the last 13 bits of a float. With this added to its bits, that rounds it to the nearest.
#define HALF_OF_IGNORED 0x1000u

INLINE uint high_half(uint bits) {
    return bits + HALF_OF_IGNORED;
}

// The same to the matrix units, with zeros in the bits that they ignore.
INLINE uint exact_high_half(uint bits) {
    return high_half(bits) & ~(2 * HALF_OF_IGNORED - 1);
}

INLINE uint low_half(uint bits) {
    return as_uint(as_float(bits) - as_float(exact_high_half(bits)));
}

// In this range no product of halves underflows, and no sum of 2^30 products overflows. Terms with any other factor,
// infinities and NaNs among them, are multiplied in plain arithmetic.
INLINE bool can_split(uint bits) {
    const float size = fabs(as_float(bits));
    return (size >= 0x1p-48f | size == 0) & size <= 0x1p48f;
}
