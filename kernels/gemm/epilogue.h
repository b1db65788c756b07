// The epilogue turns `width` accumulators into the elements of C from (row, column) on: it scales by alpha, adds
// beta * C, applies the bias, the residual and the activation, and rounds to the type of C. An 8-bit GEMM first applies
// its zero points and its scales.
//
// VECTOR_OF(type, width) must name the vector type in which an epilogue input can be read there: ELEMENTS if it is
// aligned.

// `old` is what C holds, and is not evaluated when beta is 0.
#define EPILOGUE(width, VECTOR_OF, c, row, column, old, acc) \
    NARROW(C_TYPE, width, ACTIVATED(width, VECTOR_OF, c, row, column, IS_ZERO((c)->beta) \
        ? PRODUCT(width, VECTOR_OF, c, row, column, acc) \
        : PRODUCT(width, VECTOR_OF, c, row, column, acc) + \
          TIMES(width, TO_RESULTS(1, (c)->beta), WIDEN(C_TYPE, width, old))))

// The same where beta is known to be 0, and before the rounding.
#define RESULTS_WITHOUT_C(width, VECTOR_OF, c, row, column, acc) \
    ACTIVATED(width, VECTOR_OF, c, row, column, PRODUCT(width, VECTOR_OF, c, row, column, acc))

// alpha * A * B.
#define PRODUCT(width, VECTOR_OF, c, row, column, acc) \
    TIMES(width, TO_RESULTS(1, (c)->alpha), DEQUANTIZED(width, VECTOR_OF, c, row, column, acc))

#if FUSED_EPILOGUE
#include "common/activation.h"

// The epilogue inputs are indexed as C is. One that is GIVEN varies from row to row if DOWN, and from column to column
// if ACROSS. In that case it is as well aligned as C, and has the same gaps between images.
#define EPILOGUE_PARAMETERS , INPUT_PARAMETERS(bias, BIAS), INPUT_PARAMETERS(residual, RESIDUAL) SCALING_PARAMETERS
#define INPUT_PARAMETERS(name, NAME) \
    __global const NAME##_Element* restrict name, long name##_offset, long name##_stride_batch, long name##_stride_m, \
    long name##_stride_n

typedef struct {
    __global const void* origin;
    long stride_m, stride_n;
} EpilogueInput;

#define EPILOGUE_FIELDS EpilogueInput bias, residual; SCALING_FIELDS
#define EPILOGUE_VALUES(entry) INPUT_VALUES(bias, entry), INPUT_VALUES(residual, entry), SCALING_VALUES(entry)
#define INPUT_VALUES(name, entry) \
    {name + name##_offset + (entry) * name##_stride_batch, name##_stride_m, name##_stride_n}

// Whether vectors can be read along a row of each input.
#define EPILOGUE_IS_CONTIGUOUS(c) \
    (IS_CONTIGUOUS(c, bias, BIAS) && IS_CONTIGUOUS(c, residual, RESIDUAL) && SCALING_IS_CONTIGUOUS(c))
#define IS_CONTIGUOUS(c, name, NAME) (!NAME##_ACROSS || (c)->name.stride_n == 1)

#define INPUT_ADDRESS(width, c, name, NAME, row, column) \
    (ELEMENTS_OF(NAME##_Element, &(c)->name) + (NAME##_DOWN ? (row) * (c)->name.stride_m : 0) + \
     (NAME##_ACROSS ? (column) * ((width) > 1 ? 1 : (c)->name.stride_n) + IMAGE_GAP(c, column) : 0))

// `width` elements of an input as a `Type`, or `absent` if it is not given.
#define READ_INPUT(Type, absent, width, VECTOR_OF, NAME, address) \
    (!NAME##_GIVEN ? (Type)(absent) \
     : NAME##_ACROSS ? WIDEN(NAME##_TYPE, width, *(__global const VECTOR_OF(NAME##_TYPE, width)*)address) \
                     : (Type)(WIDEN(NAME##_TYPE, 1, *address)))
#define INPUT_AT(Type, absent, width, VECTOR_OF, c, name, NAME, row, column) \
    READ_INPUT(Type, absent, width, VECTOR_OF, NAME, INPUT_ADDRESS(width, c, name, NAME, row, column))

#define ACTIVATED(width, VECTOR_OF, c, row, column, x) \
    ACTIVATION(width)(x, INPUT_AT(RESULTS(width), 0, width, VECTOR_OF, c, bias, BIAS, row, column), \
        INPUT_AT(RESULTS(width), 0, width, VECTOR_OF, c, residual, RESIDUAL, row, column))
#elif RESIDUES
#include "emulation/residues.h"
#else
#define EPILOGUE_PARAMETERS
#define EPILOGUE_FIELDS
#define EPILOGUE_VALUES(entry)
#define EPILOGUE_IS_CONTIGUOUS(c) true
#define ACTIVATED(width, VECTOR_OF, c, row, column, x) (x)
#endif

#if SCALING
#include "gemm/scaling.h"
#else
#define SCALING_PARAMETERS
#define SCALING_FIELDS
#define SCALING_VALUES(entry)
#define SCALING_IS_CONTIGUOUS(c) true
#define DEQUANTIZED(width, VECTOR_OF, c, row, column, acc) TO_RESULTS(width, acc)
#endif
