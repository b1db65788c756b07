// The types that every kernel computes with.
//
//   Real     float, or double if DOUBLE
//   Number   the accumulator type: a Real, or a pair of them if COMPLEX, or an int if INTEGER
//
// Each operand has its own type in memory, named by a macro such as A_TYPE: `number`, `f16`, `bf16`, or one of
// common/bytes.h. WIDEN converts its elements to Numbers, and NARROW back. Floats stay floats where Numbers are ints.

// The factor must be a power of two. Under 3, NVIDIA's compiler gets a loop wrong when two iterations are left over.
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(factor) PRAGMA(unroll factor)

// A fully unrolled loop. Private arrays stay in registers only while all their indices come from such loops.
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

#define JOIN(a, b) JOIN_TOKENS(a, b)
#define JOIN_TOKENS(a, b) a##b
#define TEXT(word) #word

#if DOUBLE
#ifndef __cplusplus
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef double Real;
#define REALS(count) JOIN(double, count)
#else
typedef float Real;
#define REALS(count) JOIN(float, count)
#endif

// A vector of Numbers. Vectors are loaded through pointer casts, because `vloadN` aborts on llvmpipe.
#define NUMBERS(width) JOIN(Numbers, width)

// The type in which an epilogue computes.
#if INTEGER && FLOAT_RESULTS
#define RESULTS(width) JOIN(float, width)
#define TO_RESULTS(width, numbers) CONVERT(float, width)(numbers)
#else
#define RESULTS(width) NUMBERS(width)
#define TO_RESULTS(width, numbers) (numbers)
#endif

// A vector of Numbers, with lanes that can be indexed.
#define INDEXABLE(width) union { NUMBERS(width) all; Number each[width]; }

// Arithmetic. `factor` is one Number, and `vector` and `sum` hold `width` of them. The kernel family defines FMA.
#if COMPLEX
// Real and imaginary parts alternate in a vector, as they do in memory, and (x + iy) * v is x * v + y * (iv).
typedef REALS(2) Number;
typedef REALS(2) Numbers1;
typedef REALS(4) Numbers2;
typedef REALS(8) Numbers4;
typedef REALS(16) Numbers8;

// A vector of one pair, repeated.
#define PAIRS1(x, y) LITERAL(Numbers1)(x, y)
#define PAIRS2(x, y) LITERAL(Numbers2)(x, y, x, y)
#define PAIRS4(x, y) LITERAL(Numbers4)(PAIRS2(x, y), PAIRS2(x, y))
#define PAIRS8(x, y) LITERAL(Numbers8)(PAIRS4(x, y), PAIRS4(x, y))

#define TIMES_I(width, vector) (EXCHANGED(width, vector) * JOIN(PAIRS, width)(-1, 1))

// Loads a factor from global memory part by part, so that each load can broadcast its part over a vector.
#define FACTOR_AT(address) (LITERAL(Number)(((__global const Real*)(address))[0], ((__global const Real*)(address))[1]))

#define IS_ZERO(number) ((number).x == 0 && (number).y == 0)
#define CONJUGATE(width, vector) ((vector) * JOIN(PAIRS, width)(1, -1))
// A real factor, such as 1, scales each part alone. Its imaginary 0 would turn an infinite part into NaN.
#define TIMES(width, factor, vector) \
    ((factor).y == 0 ? (factor).x * (vector) : (factor).x * (vector) + (factor).y * TIMES_I(width, vector))
#define MULTIPLY_ADD(width, factor, vector, sum) \
    FMA((NUMBERS(width))((factor).y), TIMES_I(width, vector), FMA((NUMBERS(width))((factor).x), vector, sum))
#else
#if INTEGER
typedef int Number;
typedef int Numbers1;
typedef int2 Numbers2;
typedef int4 Numbers4;
typedef int8 Numbers8;
typedef int16 Numbers16;
#else
typedef Real Number;
typedef Real Numbers1;
typedef REALS(2) Numbers2;
typedef REALS(4) Numbers4;
typedef REALS(8) Numbers8;
typedef REALS(16) Numbers16;
#endif

#define FACTOR_AT(address) (*(address))
#define IS_ZERO(number) ((number) == 0)
#define CONJUGATE(width, vector) (vector)
#define TIMES(width, factor, vector) ((factor) * (vector))
#define MULTIPLY_ADD(width, factor, vector, sum) FMA((NUMBERS(width))(factor), vector, sum)
#endif

// A vector of `width` elements of an operand's `type`, and its conversions. NARROW rounds to nearest, ties to even.
#define ELEMENTS(type, width) JOIN(ELEMENTS_, type)(width)
#define WIDEN(type, width, elements) JOIN(WIDEN_, type)(width, elements)
#define NARROW(type, width, numbers) JOIN(NARROW_, type)(width, numbers)

#define ELEMENTS_number(width) NUMBERS(width)
#define WIDEN_number(width, elements) (elements)
#define NARROW_number(width, numbers) (numbers)
#if USES_F16 || USES_BF16

// 16-bit elements are held as integers, so the device needs no `cl_khr_fp16`.
typedef ushort ushort1;
#endif
#if USES_F16
#define ELEMENTS_f16(width) JOIN(ushort, width)
#define WIDEN_f16(width, elements) JOIN(f16_to_float, width)(elements)
#define NARROW_f16(width, numbers) JOIN(f16_from_float, width)(numbers)
#define f16_to_float1 f16_to_float
#define f16_from_float1 f16_from_float
#endif
#if USES_BF16
#define ELEMENTS_bf16(width) JOIN(ushort, width)
#define WIDEN_bf16(width, elements) JOIN(bf16_to_float, width)(elements)
#define NARROW_bf16(width, numbers) JOIN(bf16_from_float, width)(numbers)
#define bf16_to_float1 bf16_to_float
#define bf16_from_float1 bf16_from_float
#endif
#if USES_F16 && !NATIVE_F16 || USES_BF16 && !NATIVE_BF16

// The device has no instructions for these conversions.
#define V(name) name
#include "common/convert_16_bits.cl"
#define V(name) name##2
#include "common/convert_16_bits.cl"
#define V(name) name##4
#include "common/convert_16_bits.cl"
#define V(name) name##8
#include "common/convert_16_bits.cl"
#define V(name) name##16
#include "common/convert_16_bits.cl"
#endif
#if USES_BYTES

#include "common/bytes.h"
#endif
