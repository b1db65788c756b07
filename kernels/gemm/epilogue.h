// The epilogue turns `width` accumulators into the elements of C from (row, column) on: it scales by alpha, adds
// beta * C, applies the bias, the residual and the activation, and rounds to the type of C.
//
// VECTOR_OF(type, width) must name the vector type in which an epilogue input can be read there: ELEMENTS if it is
// aligned.

// `old` is what C holds, and is not evaluated when beta is 0.
#define EPILOGUE(width, VECTOR_OF, c, row, column, old, acc) \
    NARROW(C_TYPE, width, ACTIVATED(width, VECTOR_OF, c, row, column, IS_ZERO((c)->beta) \
        ? TIMES(width, (c)->alpha, acc) \
        : TIMES(width, (c)->alpha, acc) + TIMES(width, (c)->beta, WIDEN(C_TYPE, width, old))))

// The same where beta is known to be 0.
#define EPILOGUE_WITHOUT_C(width, VECTOR_OF, c, row, column, acc) \
    NARROW(C_TYPE, width, ACTIVATED(width, VECTOR_OF, c, row, column, TIMES(width, (c)->alpha, acc)))

#if FUSED_EPILOGUE
#include "common/activation.h"

// The epilogue inputs are indexed as C is. One that is GIVEN varies from row to row if DOWN, and from column to column
// if ACROSS. In that case it is as well aligned as C, and has the same gaps between images.
#define EPILOGUE_PARAMETERS , INPUT_PARAMETERS(bias, BIAS), INPUT_PARAMETERS(residual, RESIDUAL)
#define INPUT_PARAMETERS(name, NAME) \
    __global const NAME##_Element* restrict name, long name##_offset, long name##_stride_batch, long name##_stride_m, \
    long name##_stride_n

typedef struct {
    __global const void* origin;
    long stride_m, stride_n;
} EpilogueInput;

#define EPILOGUE_FIELDS EpilogueInput bias, residual;
#define EPILOGUE_VALUES(entry) INPUT_VALUES(bias, entry), INPUT_VALUES(residual, entry),
#define INPUT_VALUES(name, entry) \
    {name + name##_offset + (entry) * name##_stride_batch, name##_stride_m, name##_stride_n}

// Whether vectors can be read along a row of each input.
#define EPILOGUE_IS_CONTIGUOUS(c) \
    ((!BIAS_ACROSS || (c)->bias.stride_n == 1) && (!RESIDUAL_ACROSS || (c)->residual.stride_n == 1))

#define INPUT_ADDRESS(width, c, name, NAME, row, column) \
    (ELEMENTS_OF(NAME##_Element, &(c)->name) + (NAME##_DOWN ? (row) * (c)->name.stride_m : 0) + \
     (NAME##_ACROSS ? (column) * ((width) > 1 ? 1 : (c)->name.stride_n) + IMAGE_GAP(c, column) : 0))

#define READ_INPUT(width, VECTOR_OF, NAME, address) \
    (!NAME##_GIVEN ? (NUMBERS(width))(0) \
     : NAME##_ACROSS ? WIDEN(NAME##_TYPE, width, *(__global const VECTOR_OF(NAME##_TYPE, width)*)address) \
                     : (NUMBERS(width))(WIDEN(NAME##_TYPE, 1, *address)))

#define ACTIVATED(width, VECTOR_OF, c, row, column, x) \
    ACTIVATION(width)(x, READ_INPUT(width, VECTOR_OF, BIAS, INPUT_ADDRESS(width, c, bias, BIAS, row, column)), \
        READ_INPUT(width, VECTOR_OF, RESIDUAL, INPUT_ADDRESS(width, c, residual, RESIDUAL, row, column)))
#else
#define EPILOGUE_PARAMETERS
#define EPILOGUE_FIELDS
#define EPILOGUE_VALUES(entry)
#define EPILOGUE_IS_CONTIGUOUS(c) true
#define ACTIVATED(width, VECTOR_OF, c, row, column, x) (x)
#endif
