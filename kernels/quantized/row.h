// A row of quantized weights as `upload_quantized` repacks it, in any format. A weight is scale * value + min.
//
// The row is a sequence of planes. Each starts at a multiple of 16 bytes, and is padded with zeros.
//
//   low           for each block of 32 weights, LOW_BITS words: the low bits of their codes
//   high          for each block, HIGH_BITS words: the other bits
//   scales        for each block, SCALE_BYTES: for each GROUP of weights its scale, and its min if HAS_MIN
//   super-scales  if SUPER_BLOCKS, two `f16` for each 256 weights, which multiply the integer scales and mins
//
// The last plane is padded by at least a word. The last word of that padding is the row's `f16` factor: a float, the
// power of two that takes its largest weight to just below 2^15. More zeros may follow, to align the next row.
//
// A block has four quarters. Quarter t holds the eight weights that lane t of a tensor core takes: k = 8p + 2t and the
// next, for each pair p from 0 to 3. Pairs 0 and 1 are the block's first half. In a plane of 4 bits, word t is quarter
// t: its bytes' low nibbles are the first half, and their high nibbles the second. In a narrower plane, two or four
// quarters share each nibble. Codes of 8 bits have their first half in the low plane, and their second in the high.

#include "gemm/operands.h"

#define BLOCK 32
#define SUPER_BLOCK 256

// ---- The planes of a row of `k` weights

#define LOW_BYTES(k) ((uint)(k) / BLOCK * 4 * LOW_BITS)
#define HIGH_BYTES(k) ((uint)(k) / BLOCK * 4 * HIGH_BITS)
#define SCALES_BYTES(k) ((uint)(k) / BLOCK * SCALE_BYTES)
#define SUPER_BYTES(k) (((uint)(k) + SUPER_BLOCK - 1) / SUPER_BLOCK * 4 * SUPER_BLOCKS)

#define PADDED(bytes) (((bytes) + 15) / 16 * 16)
#define LOW_START(k) 0
#define HIGH_START(k) PADDED(LOW_BYTES(k))
#define SCALES_START(k) (HIGH_START(k) + PADDED(HIGH_BYTES(k)))
#define SUPER_START(k) (SCALES_START(k) + PADDED(SCALES_BYTES(k)))
#define PLANES_END(k) (SUPER_BLOCKS ? SUPER_START(k) + SUPER_BYTES(k) : SCALES_START(k) + SCALES_BYTES(k))
#define FACTOR_START(k) (PADDED(PLANES_END(k) + 4) - 4)

// Past the last row, the last is read again, into accumulators that are never stored.
INLINE __global const uchar* row_at(const Input* b, int x) {
    return ELEMENTS_OF(uchar, b) + min(x, b->size_x - 1) * b->stride_x;
}

// ---- Loads. They convert nothing, so nothing waits for them.

// The word of a plane that holds quarter t, and how far up its nibbles that is.
#define QUARTER_WORD(bits, block, t) ((block) * (bits) + (t) * (bits) / 4)
#define QUARTER_SHIFT(bits, t) ((t) * (bits) % 4)

#if SCALE_BYTES == 1
typedef uchar StoredScales;
#elif SCALE_BYTES == 2
typedef ushort StoredScales;
#else
typedef uint StoredScales;
#endif

// A block's part of the last two planes. Its scales and mins are in `fields`, from byte `first` on.
typedef struct {
    uint fields, super, first;
} Header;

typedef struct {
    uint low, high;
    Header header;
} Quarter;

// These read a row of `k` weights in either address `space`.
#define HEADER_AT(space, row, k, block) \
    {((space const StoredScales*)((row) + SCALES_START(k)))[block], \
     SUPER_BLOCKS ? ((space const uint*)((row) + SUPER_START(k)))[(block) / (SUPER_BLOCK / BLOCK)] : 0, 0}
#define QUARTER_AT(space, row, k, block, t) \
    {((space const uint*)(row))[QUARTER_WORD(LOW_BITS, block, t)], \
     HIGH_BITS ? ((space const uint*)((row) + HIGH_START(k)))[QUARTER_WORD(HIGH_BITS, block, t)] : 0, \
     HEADER_AT(space, row, k, block)}

// ---- Codes. A value is its code less ZERO_POINT.

#define IN_EACH_BYTE(byte) ((byte) * 0x01010101u)
#define FIELDS(word, bits, second) ((word) >> 4 * (second) & IN_EACH_BYTE((1u << (bits)) - 1))

// The four codes of a quarter's first or `second` half, a byte each. The words are shifted down by QUARTER_SHIFT.
#if HIGH_BITS == 4
#define STORED_CODES(low, high, second) ((second) ? (high) : (low))
#else
#define STORED_CODES(low, high, second) (FIELDS(low, LOW_BITS, second) | FIELDS(high, HIGH_BITS, second) << LOW_BITS)
#endif
#if HAS_TABLE

// The stored codes index a table of 16 bytes, in the words TABLE_0 to TABLE_3. Those bytes are the codes.
#define TABLE_AT(Type, index) \
    (SELECT((index) < 8u, SELECT((index) < 4u, (Type)(TABLE_0), (Type)(TABLE_1)), \
            SELECT((index) < 12u, (Type)(TABLE_2), (Type)(TABLE_3))) >> ((index) & 3u) * 8u & 255u)

INLINE uint look_up(uint indices) {
#if NATIVE_PERMUTE
    const uint nibbles = permute_bytes(indices | indices >> 4, 0, 0x20), within = nibbles & 0x7777;
    const uint lower = permute_bytes(TABLE_0, TABLE_1, within), upper = permute_bytes(TABLE_2, TABLE_3, within);
    return permute_bytes(lower, upper, 0x3210 | nibbles >> 1 & 0x4444);
#else
    uint codes = 0;
    EACH(e, 4) codes |= TABLE_AT(uint, indices >> 8 * e & 15u) << 8 * e;
    return codes;
#endif
}
#else
#define look_up(codes) (codes)
#endif

INLINE uint codes_of(const Quarter* quarter, uint t, uint second) {
    const uint low = quarter->low >> QUARTER_SHIFT(LOW_BITS, t), high = quarter->high >> QUARTER_SHIFT(HIGH_BITS, t);
    return look_up(STORED_CODES(low, high, second));
}

// Byte e of a word as a float, plus BYTE_BIAS. A conversion instruction is slow on many GPUs. So the byte is put in the
// mantissa of that power of two, where its lowest bit is worth 1.
#define BYTE_BIAS 0x1p15f

INLINE float biased_byte(uint word, uint e) {
#if NATIVE_PERMUTE
    return as_float(permute_bytes(as_uint(BYTE_BIAS), word, 0x3240 + (e << 4)));
#else
    return as_float((word >> 8 * e & 255) << 8 | as_uint(BYTE_BIAS));
#endif
}

// ---- Scales

// One of the two `f16` in a word. A CPU converts a vector with no branch, and can then reuse the result.
INLINE float f16_in(uint word, uint which) {
    const float2 both = f16_to_float2(as_ushort2(word));
    return which == 0 ? both.x : both.y;
}

INLINE float scale_field(Header header, uint group, uint which) {
    const uint lowest = 8 * header.first + (group * (1 + HAS_MIN) + which) * SCALE_BITS;
    const uint bits = header.fields >> lowest & (1u << SCALE_BITS) - 1;
#if SUPER_BLOCKS
    const float super = f16_in(header.super, which);
#if NATIVE_PERMUTE && SCALE_BITS == 8
    // Every step is exact, since the product is not rounded.
    const uint sign = HAS_MIN ? 0 : 128;
    return fma(biased_byte(header.fields ^ IN_EACH_BYTE(sign), lowest / 8), super, -(BYTE_BIAS + sign) * super);
#else
    return convert_float(HAS_MIN ? as_int(bits) : as_int(bits << 24) >> 24) * super;
#endif
#elif SCALE_BITS == 8
    // 2^(bits - 128), of which the lowest two are subnormal.
    return as_float(bits < 2 ? 0x200000u << bits : (bits - 1) << 23);
#else
    return f16_in(header.fields, lowest / 16);
#endif
}

// The scale and the min of a block's first or `second` half.
INLINE float2 scale_and_min(Header header, uint second) {
    const uint group = GROUP == BLOCK ? 0 : second;
    return LITERAL(float2)(scale_field(header, group, 0), HAS_MIN ? scale_field(header, group, 1) : 0.0f);
}

// ---- Weights, exactly as GGUF's own decoder gives them. Only the addition of a min rounds, fused or not.

// A scale times a code is exact, so the zero point can act as a min. Only a power of two is large enough to overflow.
#define FOLDS_ZERO_POINT (SUPER_BLOCKS || SCALE_BITS == 16)
#define WEIGHT(code, scale, min) \
    (HAS_MIN ? ((code) - (float)ZERO_POINT) * (scale) + (min) \
     : FOLDS_ZERO_POINT ? (code) * (scale) + -(float)ZERO_POINT * (scale) : ((code) - (float)ZERO_POINT) * (scale))

// Pair p of quarter t, times a power of two.
INLINE float2 weight_pair(const Quarter* quarter, uint t, uint p, float factor) {
    const uint codes = codes_of(quarter, t, p / 2);
    const float2 group = scale_and_min(quarter->header, p / 2) * factor;
    const float first = biased_byte(codes, p % 2 * 2) - BYTE_BIAS;
    const float second = biased_byte(codes, p % 2 * 2 + 1) - BYTE_BIAS;
    return LITERAL(float2)(WEIGHT(first, group.x, group.y), WEIGHT(second, group.x, group.y));
}
