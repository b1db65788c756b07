// 3xTF32, which is the precision `split` in `mma` and `wgmma`.
//
// A float is cut into a high part, the nearest tf32, and a low part, which is the rest. Then a * b is taken as
// a.high * b.high + a.high * b.low + a.low * b.high, which is off by at most 8 * 2^-24 of it.

// Tensor cores ignore the last 13 bits of a float. With this added to its bits, that rounds it to the nearest.
#define HALF_OF_IGNORED 0x1000u

INLINE uint high_part(uint bits) {
    return bits + HALF_OF_IGNORED;
}

INLINE uint low_part(uint bits) {
    return as_uint(as_float(bits) - as_float(high_part(bits) & ~(2 * HALF_OF_IGNORED - 1)));
}

// From LEAST_TF32X3 on, a low part is never subnormal. Up to LARGEST_TF32X3, the sum of a stage cannot overflow. Any
// other float but zero, infinities and NaNs among them, is multiplied on the FMA units.
INLINE bool fits_tf32x3(uint bits) {
    const float size = fabs(as_float(bits));
    return (size >= LEAST_TF32X3 | size == 0) & size <= LARGEST_TF32X3;
}

// A plane of high parts still holds each float whole, in the bits that tensor cores ignore. Both ways saturate, so
// that a NaN stays a NaN, and a zero with which TMA pads a tile stays a zero.
INLINE uint to_high_plane(uint bits) {
    return max(high_part(bits), bits);
}

INLINE uint from_high_plane(uint bits) {
    return min(bits - HALF_OF_IGNORED, bits);
}

// ---- The fallback, on the FMA units
//
// It keeps the accumulator layout of the tensor cores, in which a float from local memory may serve only two FMAs. So
// local memory limits its speed, and it reads just one plane, in vectors.

// Four values of k from `offset` on. If the tile is not K-major, `by_words` is its swizzle.
INLINE float4 read_along_k(__local const char* tile, uint offset, bool along_k, bool by_words, int planes) {
    union { uint4 all; uint each[4]; float4 values; } words;
    if (along_k) words.all = *(__local const uint4*)(tile + offset);
    else EACH(e, 4) words.each[e] = *(__local const uint*)(tile + shifted(offset, tile_offset(0, e, false, by_words)));
    if (planes == 2) EACH(e, 4) words.each[e] = from_high_plane(words.each[e]);
    return words.values;
}

#define READ_ALONG_K(X, tile, offset, x, k) \
    read_along_k(tile, shifted(offset, X##_OFFSET(x, k)), X##_ALONG_K, X##_BY_WORDS, X##_PLANES)

INLINE void accumulate_step(Accumulators* acc, __local const char* stage, int step) {
    const uint row = A_OFFSET(thread_corner().m, step * MMA_K), column = B_OFFSET(thread_corner().n, step * MMA_K);
    float4 a[THREAD_M][MMA_K / 4];
    EACH(i, THREAD_M) EACH(v, MMA_K / 4) a[i][v] = READ_ALONG_K(A, stage, row, ROW_OF(i), 4 * v);
    EACH(j, VECTORS_N) EACH(e, VECTOR_N) EACH(v, MMA_K / 4) {
        const float4 b = READ_ALONG_K(B, stage + B_START, column, j * VECTOR_PITCH_N + e, 4 * v);
        EACH(i, THREAD_M) {
            float* sum = &acc->at[i][j].each[e];
            *sum = fma(a[i][v].w, b.w, fma(a[i][v].z, b.z, fma(a[i][v].y, b.y, fma(a[i][v].x, b.x, *sum))));
        }
    }
}

// Accumulates those steps of a stage whose bits are set in `steps`, as an `ieee` kernel would.
INLINE void accumulate_with_fma(Accumulators* acc, __local const char* stage, uint steps) {
    UNROLL_BY(1) for (int step = 0; steps >> step != 0; step++) {
        if (steps >> step & 1) accumulate_step(acc, stage, step);
    }
}
