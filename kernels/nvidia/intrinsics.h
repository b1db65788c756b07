// NVIDIA's instructions for what the portable kernels otherwise do in plain OpenCL C.
#if NATIVE_F16 || NATIVE_BF16

// The conversions of vectors, from those of their halves.
#define CONVERT_BY_HALVES(type, width, half) \
    INLINE float##width type##_to_float##width(ushort##width v) { \
        return LITERAL(float##width)(type##_to_float##half(LOWER(v)), type##_to_float##half(UPPER(v))); \
    } \
    INLINE ushort##width type##_from_float##width(float##width v) { \
        return LITERAL(ushort##width)(type##_from_float##half(LOWER(v)), type##_from_float##half(UPPER(v))); \
    }

// From sm_80 on, one instruction rounds two floats.
#if NATIVE_PAIRS
#define ROUND_PAIR(type, v, pair) asm("cvt.rn." #type "x2.f32 %0, %2, %1;" : "=r"(pair) : "f"((v).x), "f"((v).y))
#else
#define ROUND_PAIR(type, v, pair) pair = type##_from_float((v).x) | (uint)type##_from_float((v).y) << 16
#endif

#define CONVERT_VECTORS(type) \
    INLINE float2 type##_to_float2(ushort2 v) { \
        return LITERAL(float2)(type##_to_float(v.x), type##_to_float(v.y)); \
    } \
    INLINE ushort2 type##_from_float2(float2 v) { \
        uint pair; \
        ROUND_PAIR(type, v, pair); \
        return as_ushort2(pair); \
    } \
    CONVERT_BY_HALVES(type, 4, 2) CONVERT_BY_HALVES(type, 8, 4) CONVERT_BY_HALVES(type, 16, 8)
#endif
#if NATIVE_F16

INLINE float f16_to_float(ushort bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

INLINE ushort f16_from_float(float value) {
    ushort bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

CONVERT_VECTORS(f16)
#endif
#if NATIVE_BF16

INLINE float bf16_to_float(ushort bits) {
    return as_float((uint)bits << 16);
}

INLINE ushort bf16_from_float(float value) {
    ushort bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

CONVERT_VECTORS(bf16)
#endif
#if NATIVE_FENCE

// Makes this work-group's writes visible to all others. NVIDIA's `mem_fence` reaches only its own work-group.
#define DEVICE_FENCE() asm volatile("fence.acq_rel.gpu;" ::: "memory")
#endif
#if NATIVE_WIDE_ACCESS

// Moves 16 bytes of narrow elements at once, for stream/vector.h. An access has at most four lanes, and the compiler
// sees through a cast to words.
INLINE uint4 load_access(__global const uint4* address) {
    uint x, y, z, w;
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"((ulong)address) : "memory");
    return LITERAL(uint4)(x, y, z, w);
}

INLINE void store_access(__global uint4* address, uint4 words) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 : : "l"((ulong)address), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
}
#endif
#if NATIVE_DOT

INLINE int native_dot_of_bytes(int a, int b, int sum) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#endif
#if NATIVE_PERMUTE

// Each of the four low nibbles of `selector` picks one of the eight bytes of two words.
INLINE uint permute_bytes(uint low, uint high, uint selector) {
    uint bytes;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(low), "r"(high), "r"(selector));
    return bytes;
}
#endif
