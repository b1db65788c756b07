// The operand types of an 8-bit GEMM, for common/types.h: `i8`, `e4m3` and `e5m2`, which are only read, and `f32`.

typedef uchar uchar1;
typedef float float1;

#define ELEMENTS_f32(width) JOIN(float, width)
#define WIDEN_f32(width, elements) (elements)
#define NARROW_f32(width, floats) (floats)

#define ELEMENTS_i8(width) JOIN(uchar, width)
#define ELEMENTS_e4m3(width) JOIN(uchar, width)
#define ELEMENTS_e5m2(width) JOIN(uchar, width)

// CONVERT(int, width) names a conversion. Some compilers make macros of these names, so each is pasted from its parts.
#define CONVERT(type, width) JOIN(CONVERT_, width)(type)
#define CONVERT_1(type) convert_##type
#define CONVERT_2(type) convert_##type##2
#define CONVERT_4(type) convert_##type##4
#define CONVERT_8(type) convert_##type##8
#define CONVERT_16(type) convert_##type##16

#if INTEGER
#define WIDEN_i8(width, elements) ((CONVERT(int, width)(elements) ^ 128) - 128)
#else
// Both floats go through `f16`. An e5m2 is its upper half. An e4m3 that is put there has an exponent that is 8 too low,
// and its NaN must be given an `f16`'s highest exponent: adding 1 to the NaN's seven bits carries into the eighth.
#define THROUGH_F16(width, bits) WIDEN_f16(width, CONVERT(ushort, width)(bits))
#define WIDEN_e5m2(width, elements) THROUGH_F16(width, CONVERT(uint, width)(elements) << 8)
#define WIDEN_e4m3(width, elements) (THROUGH_F16(width, E4M3_AS_F16(CONVERT(uint, width)(elements))) * 256.0f)
#define E4M3_AS_F16(bits) (((bits) & 128u) << 8 | (((bits) & 127u) | (((bits) & 127u) + 1u & 128u)) << 7)
#endif
