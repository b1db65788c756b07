// Conversions of 16-bit floats in integer arithmetic, for one vector width: V(name) adds that width to a name.
#if USES_F16 && !NATIVE_F16

// `vload_half` aborts on llvmpipe, so it is used only where it is known to be an instruction. Nothing here relies on
// subnormal floats, which some devices flush to zero.
//
// The difference between the two formats' exponent biases, in a float's exponent field.
#define REBIAS 0x38000000u

INLINE V(float) V(f16_to_float)(V(ushort) element) {
#if HALF_LOADS
#ifndef __cplusplus
    return V(vload_half)(0, (const __private half*)&element);
#endif
#endif
    const V(uint) bits = V(convert_uint)(element), magnitude = bits & 0x7FFFu;
    const V(uint) subnormal = V(as_uint)(V(convert_float)(V(as_int)(magnitude)) * 0x1p-24f);
    // Twice the difference takes the highest exponent, that of infinity and NaN, to a float's highest.
    const V(uint) normal = (magnitude << 13) + REBIAS, special = normal + REBIAS;
    const V(uint) size = SELECT(magnitude < 0x400u, subnormal, SELECT(magnitude < 0x7C00u, normal, special));
    return V(as_float)(size | bits >> 15 << 31);
}

INLINE V(ushort) V(f16_from_float)(V(float) value) {
    const V(uint) bits = V(as_uint)(value), magnitude = bits & 0x7FFFFFFFu, infinity = 0x7C00u, nan = 0x7E00u;
    // Floats just above a half are as far apart as the subnormals, so this sum does the rounding.
    const V(uint) subnormal = V(as_uint)(V(as_float)(magnitude) + 0.5f) - as_uint(0.5f);
    const V(uint) normal = min((magnitude - REBIAS + 0xFFFu + (magnitude >> 13 & 1u)) >> 13, infinity);
    const V(uint) rounded = SELECT(magnitude < as_uint(0x1p-14f), subnormal, normal);
    return V(convert_ushort)(SELECT(magnitude > 0x7F800000u, nan, rounded) | bits >> 31 << 15);
}
#endif
#if USES_BF16 && !NATIVE_BF16

// bfloat16 is the upper half of a float.
INLINE V(float) V(bf16_to_float)(V(ushort) bits) {
    return V(as_float)(V(convert_uint)(bits) << 16);
}

INLINE V(ushort) V(bf16_from_float)(V(float) value) {
    const V(uint) bits = V(as_uint)(value), quiet_nan = bits | 0x400000u, rounded = bits + 0x7FFFu + (bits >> 16 & 1u);
    return V(convert_ushort)(SELECT((bits & 0x7FFFFFFFu) > 0x7F800000u, quiet_nan, rounded) >> 16);
}
#endif
#undef V
