// IEEE half precision, by NVIDIA's own instructions.

INLINE float widen(ushort bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

INLINE ushort narrow(float value) {
    ushort bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#define BY_HALVES(width, half_width) \
    INLINE float##width widen##width(ushort##width v) { \
        return (float##width)(widen##half_width(v.lo), widen##half_width(v.hi)); \
    } \
    INLINE ushort##width narrow##width(float##width v) { \
        return (ushort##width)(narrow##half_width(v.lo), narrow##half_width(v.hi)); \
    }
BY_HALVES(2, 1)
BY_HALVES(4, 2)
