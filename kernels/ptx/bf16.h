// bfloat16, by the instructions of sm_80 and later.

INLINE float widen(ushort bits) {
    return as_float((uint)bits << 16);
}

INLINE ushort narrow(float value) {
    ushort bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
