// A whole block of quantized weights in one thread, for the GEMV kernels. A vector of eight has one weight from each
// quarter of the block's first half, and then of its second: byte e of each quarter's codes.

#include "quantized/row.h"

typedef struct {
    uint4 low, high;
    Header header;
} Block;

typedef union {
    uint4 all;
    uint each[4];
} Words;

// A plane's word for each quarter.
INLINE uint4 load_plane(__global const uchar* plane, uint bits, uint block) {
    if (bits == 4) return ((__global const uint4*)plane)[block];
    if (bits < 2) return bits == 1 ? ((__global const uint*)plane)[block] : 0;
    const uint2 words = ((__global const uint2*)plane)[block];
    return LITERAL(uint4)(words.x, words.x, words.y, words.y);
}

INLINE Block load_block(__global const uchar* row, uint k, uint block) {
    const Block loaded = {
        load_plane(row, LOW_BITS, block), load_plane(row + HIGH_START(k), HIGH_BITS, block),
        HEADER_AT(__global, row, k, block),
    };
    return loaded;
}

#define QUARTER_SHIFTS(bits) \
    LITERAL(uint4)(0, QUARTER_SHIFT(bits, 1), QUARTER_SHIFT(bits, 2), QUARTER_SHIFT(bits, 3))

// Codes that lie in one plane are read where they are. Others are put together as bytes first, as are those that the
// device can look up four at a time.
#if HAS_TABLE && NATIVE_PERMUTE
#define IN_PLACE 0
#else
#define IN_PLACE (HIGH_BITS == 0)
#endif

// The words that hold the codes of a block's first or `second` half, as `codes_of` gives them unless IN_PLACE.
INLINE uint4 half_codes(const Block* block, uint second) {
    const uint4 low = block->low >> QUARTER_SHIFTS(LOW_BITS), high = block->high >> QUARTER_SHIFTS(HIGH_BITS);
    Words codes = {IN_PLACE ? low : STORED_CODES(low, high, second)};
    if (!IN_PLACE) EACH(t, 4) codes.each[t] = look_up(codes.each[t]);
    return codes.all;
}

// The codes in byte e, less an integer `centre`, times a power of two. CONVERTED of the four bytes use the conversion
// instruction. The others are masked into the mantissa of the power at which their lowest bit is worth `unit`, and
// that power is then subtracted.
//
// The compiler must not know that `zero` is 0. An instruction has room for one constant, so it would mask in two.
INLINE float8 codes_at(const Block* block, int e, float centre, float unit, uint zero) {
    const uint8 codes = LITERAL(uint8)(half_codes(block, 0), half_codes(block, 1));
    const uint8 lowest = LITERAL(uint8)((uint4)(0), (uint4)(IN_PLACE ? 4 : 0)) + (uint)e % 2 * 8;
    const uint8 mask = IN_PLACE ? (1u << LOW_BITS) - 1 : 255u, power = as_uint(0x1p23f * unit) - (lowest << 23);
    const uint upper = e / 2 * 16;
    const uint8 code = codes >> (lowest + upper) & mask;
#if HAS_TABLE && !NATIVE_PERMUTE
    return convert_float8(as_int8(TABLE_AT(uint8, code))) * unit - centre * unit;
#else
    if (e < CONVERTED) return convert_float8(as_int8(code)) * unit - centre * unit;
    return as_float8(codes >> upper & mask << lowest | power + zero) - (as_float8(power) + centre * unit);
#endif
}

// The activations for byte e, from the four values of k at 8 * (e / 2), and those 4, 16 and 20 further on.
INLINE float8 matching_activations(float4 p, float4 q, float4 r, float4 s, bool is_odd) {
    const float8 even = LITERAL(float8)(LITERAL(float4)(p.x, p.z, q.x, q.z), LITERAL(float4)(r.x, r.z, s.x, s.z));
    const float8 odd = LITERAL(float8)(LITERAL(float4)(p.y, p.w, q.y, q.w), LITERAL(float4)(r.y, r.w, s.y, s.w));
    return is_odd ? odd : even;
}

#define BY_HALVES(first, second) LITERAL(float8)((float4)(first), (float4)(second))

// Four values of k of row i of the tile, from global memory. With an A_WIDTH of 1, any strides work.
INLINE float4 load_activations(const Input* a, int top, int i, int k) {
    __global const A_Element* row = ELEMENTS_OF(A_Element, a) + min(top + i, a->size_x - 1) * a->stride_x;
#if A_WIDTH == 4
    return WIDEN(A_TYPE, 4, *(__global const ELEMENTS(A_TYPE, 4)*)(row + k));
#else
    INDEXABLE(4) four;
    EACH(e, 4) four.each[e] = WIDEN(A_TYPE, 1, row[(k + e) * a->stride_k]);
    return four.all;
#endif
}
