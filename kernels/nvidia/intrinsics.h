// The pieces of stream/pack.h, for 16 bytes of narrow items. NVIDIA moves at most four numbers in one access, and its
// compiler sees through a cast to words.

INLINE uint4 load_piece(__global const uint4* address) {
    uint x, y, z, w;
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"((ulong)address) : "memory");
    return LITERAL(uint4)(x, y, z, w);
}

INLINE void store_piece(__global uint4* address, uint4 words) {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 : : "l"((ulong)address), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
}
