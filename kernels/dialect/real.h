// Arithmetic on real Numbers. `factor` is one Number, and `vector` and `sum` hold `width` of them. The family defines
// FMA.

typedef Real Number;
typedef Real Numbers1;
typedef REALS(2) Numbers2;
typedef REALS(4) Numbers4;
typedef REALS(8) Numbers8;
typedef REALS(16) Numbers16;

#define FACTOR_AT(address) (*(address))
#define IS_ZERO(number) ((number) == 0)
#define CONJUGATE(width, vector) (vector)
#define TIMES(width, factor, vector) ((factor) * (vector))
#define MULTIPLY_ADD(width, factor, vector, sum) FMA((NUMBERS(width))(factor), vector, sum)
