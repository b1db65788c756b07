// bfloat16 is the upper half of a float. Joined once for each width: V(name) is `name` with that width's suffix.

INLINE V(float) V(widen)(V(ushort) bits) {
    return V(as_float)(V(convert_uint)(bits) << 16);
}

INLINE V(ushort) V(narrow)(V(float) value) {
    const V(uint) bits = V(as_uint)(value), quiet_nan = bits | 0x400000u, rounded = bits + 0x7FFFu + (bits >> 16 & 1u);
    return V(convert_ushort)(SELECT((bits & 0x7FFFFFFFu) > 0x7F800000u, quiet_nan, rounded) >> 16);
}
