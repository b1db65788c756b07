// `shfl.sync`: lanes of a warp exchange registers. All of a warp must call these.

// The value of the lane whose number differs from this one's in the bits of `mask`.
INLINE float shuffle_xor(float value, uint mask) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+f"(value) : "r"(mask));
    return value;
}

// A quad is the four lanes that hold one row of a tensor core's accumulators.
INLINE float quad_max(float value) {
    value = fmax(value, shuffle_xor(value, 1));
    return fmax(value, shuffle_xor(value, 2));
}

INLINE float quad_sum(float value) {
    value += shuffle_xor(value, 1);
    return value + shuffle_xor(value, 2);
}
