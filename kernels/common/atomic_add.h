// OpenCL has no atomic sum of floats, so this swaps the sum in until nothing has come between.
inline __attribute__((always_inline)) void atomic_add_float(__global float* place, float term) {
    volatile __global uint* bits = (volatile __global uint*)place;
    uint seen = *bits, expected;
    do {
        expected = seen;
        seen = atomic_cmpxchg(bits, expected, as_uint(as_float(expected) + term));
    } while (seen != expected);
}
