// The arithmetic of real.h, on complex Numbers. Real and imaginary parts alternate in a vector, as they do in memory,
// and (x + iy) * v is x * v + y * (iv).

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

// A factor in global memory. Loaded part by part, each can be spread over a vector by the load itself.
#define FACTOR_AT(address) (LITERAL(Number)(((__global const Real*)(address))[0], ((__global const Real*)(address))[1]))

#define IS_ZERO(number) ((number).x == 0 && (number).y == 0)
#define CONJUGATE(width, vector) ((vector) * JOIN(PAIRS, width)(1, -1))
// A real factor, such as 1, scales each part alone. Its imaginary 0 would turn an infinite part into NaN.
#define TIMES(width, factor, vector) \
    ((factor).y == 0 ? (factor).x * (vector) : (factor).x * (vector) + (factor).y * TIMES_I(width, vector))
#define MULTIPLY_ADD(width, factor, vector, sum) \
    FMA((NUMBERS(width))((factor).y), TIMES_I(width, vector), FMA((NUMBERS(width))((factor).x), vector, sum))
