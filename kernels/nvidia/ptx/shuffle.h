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

INLINE uint shuffle_from(uint value, int lane) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(lane));
    return value;
}

// The value of the lane that is `distance` before this one, or `otherwise` if there is none.
INLINE uint shuffle_up(uint value, uint distance, uint otherwise) {
    asm volatile("shfl.sync.up.b32 %0, %0, %1, 0, -1;" : "+r"(value) : "r"(distance));
    return (uint)get_local_id(0) % 32 >= distance ? value : otherwise;
}

// The sum over the lanes up to this one, but at most `limit`. The values and the limit are below 2^31.
INLINE uint prefix_sum(uint value, uint limit) {
    EACH(step, 5) value = min(value + shuffle_up(value, 1 << step, 0), limit);
    return value;
}

// The first lane for which this holds, or -1.
INLINE int first_lane(bool holds) {
    uint lanes;
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
                 : "=r"(lanes) : "r"((uint)holds));
    return 31 - (int)clz(lanes & -lanes);
}
