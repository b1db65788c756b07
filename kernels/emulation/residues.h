// The epilogue of the int8 GEMMs in the Ozaki scheme II. It reduces each accumulator by the modulus of its batch entry,
// so that C is of bytes.

#include "emulation/moduli.h"

// `offset` is a multiple of the modulus that makes any accumulator positive.
typedef struct {
    uint value, reciprocal, offset;
} Reducer;

INLINE Reducer reducer_of(uint modulus) {
    const Reducer reducer = {modulus, UINT_MAX / modulus, INT_MAX / modulus * modulus};
    return reducer;
}

// Barrett's reduction. Its quotient may be 1 too small.
typedef uint uint1;
#define DEFINE_RESIDUES(width) \
    INLINE uint##width residues##width(NUMBERS(width) acc, Reducer by) { \
        const uint##width positive = CONVERT(uint, width)(acc) + by.offset; \
        const uint##width rest = positive - mul_hi(positive, (uint##width)(by.reciprocal)) * by.value; \
        return min(rest, rest - by.value); \
    }

DEFINE_RESIDUES(1)
DEFINE_RESIDUES(2)
DEFINE_RESIDUES(4)
DEFINE_RESIDUES(8)
DEFINE_RESIDUES(16)

#define NARROW_i8(width, numbers) CONVERT(uchar, width)(numbers)

#define EPILOGUE_PARAMETERS , uint entries_per_modulus
#define EPILOGUE_FIELDS Reducer reducer;
#define EPILOGUE_VALUES(entry) reducer_of(modulus_at((entry) / entries_per_modulus)),
#define EPILOGUE_IS_CONTIGUOUS(c) true
#define ACTIVATED(width, VECTOR_OF, c, row, column, x) CONVERT(int, width)(JOIN(residues, width)(x, (c)->reducer))
