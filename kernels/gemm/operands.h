// The arguments that every GEMM kernel starts with: C = alpha * A * B + beta * C, for each entry of a batch.
//
// An operand is a buffer, an offset and three strides, in elements. Transposes are only strides, so A and B look alike:
// both are indexed by (x, k), where x is m for A and n for B.
//
// C is not read when beta is 0, and A and B are not read when k is 0.

typedef ELEMENTS(A_TYPE, 1) A_Element;
#if B_QUANTIZED
typedef uchar B_Element;
#else
typedef ELEMENTS(B_TYPE, 1) B_Element;
#endif
typedef ELEMENTS(C_TYPE, 1) C_Element;

#define GEMM_PARAMETERS \
    IM2COL_PARAMETERS \
    __global const A_Element* restrict a, long a_offset, long a_stride_batch, long a_stride_m, long a_stride_k, \
    __global const B_Element* restrict b, long b_offset, long b_stride_batch, long b_stride_k, long b_stride_n, \
    __global C_Element* restrict c, long c_offset, long c_stride_batch, long c_stride_m, long c_stride_n, \
    Number alpha, Number beta, int m, int n, int k GROUP_PARAMETERS EPILOGUE_PARAMETERS

#if A_IM2COL || B_IM2COL
#include "conv/im2col.h"
#else
#define IM2COL_PARAMETERS
#define IM2COL_FIELDS
#define IM2COL_VALUES(first_k)
#endif
#if !B_IM2COL
#define IMAGE_GAP_FIELDS
#define IMAGE_GAP_VALUES
#define IMAGE_GAP(c, column) 0
#endif

// INPUT_A, INPUT_B and OUTPUT_C initialise the operands of one batch entry. The inputs cover `size_k` values of k, from
// `first_k` on.
#define STRIDED_INPUT(name, x, entry, first_k, size_k) \
    {name + name##_offset + (entry) * name##_stride_batch + (first_k) * name##_stride_k, name##_stride_##x, \
     name##_stride_k, x, size_k, IM2COL_VALUES(first_k)}
#if PACKED_DOTS
// Both inputs are of bytes, K-major and aligned, and the kernel sees them as words of four values of k.
#define IN_WORDS(origin, offset, stride_x, size_x, first_k, size_k) \
    {origin + ((offset) + (first_k)) / 4, (stride_x) / 4, 1, size_x, (size_k) / 4}
#define INPUT_A(entry, first_k, size_k) IN_WORDS(a, a_offset + (entry) * a_stride_batch, a_stride_m, m, first_k, size_k)
#elif A_IM2COL
#define INPUT_A(entry, first_k, size_k) IM2COL_INPUT(a, m, entry, first_k, size_k)
#else
#define INPUT_A(entry, first_k, size_k) STRIDED_INPUT(a, m, entry, first_k, size_k)
#endif
#if PACKED_DOTS
#define INPUT_B(entry, first_k, size_k) IN_WORDS(b, b_offset + (entry) * b_stride_batch, b_stride_n, n, first_k, size_k)
#elif B_IM2COL
#define INPUT_B(entry, first_k, size_k) IM2COL_INPUT(b, n, entry, first_k, size_k)
#elif B_QUANTIZED
// Each x is a row of quantized/row.h. Its layout depends on all of k, so the origin stays at the start of the row.
#define INPUT_B(entry, first_k, size_k) {b + b_offset + (entry) * b_stride_batch, b_stride_n, 0, n, size_k, first_k, k}
#else
#define INPUT_B(entry, first_k, size_k) STRIDED_INPUT(b, n, entry, first_k, size_k)
#endif
#define OUTPUT_C(entry) \
    {c + c_offset + (entry) * c_stride_batch, c_stride_m, c_stride_n, m, n, alpha, beta, \
     EPILOGUE_VALUES(entry) IMAGE_GAP_VALUES}

#include "gemm/epilogue.h"

// A or B. ELEMENTS_OF gives its origin the type of its elements.
typedef struct {
    __global const void* origin;
    long stride_x, stride_k;
    int size_x, size_k;
#if B_QUANTIZED
    int first_k, row_k;
#endif
    IM2COL_FIELDS
} Input;

#define ELEMENTS_OF(Type, input) ((__global const Type*)(input)->origin)

typedef struct {
    __global C_Element* origin;
    long stride_m, stride_n;
    int size_m, size_n;
    Number alpha, beta;
    EPILOGUE_FIELDS
    IMAGE_GAP_FIELDS
} Output;

// A row and a column of C.
typedef struct {
    int m, n;
} Position;

#if GROUPED
#include "gemm/groups.h"
#elif NESTED
// A part of an emulated GEMM. An earlier kernel has written how many batch entries are live, and the rest are surplus.
#define GROUP_PARAMETERS , __global const uint* restrict live_entries, long live_entries_offset
#define IS_LIVE(entry) ((entry) < live_entries[live_entries_offset])
#else
#define GROUP_PARAMETERS
#endif

// Converts `width` elements of an input to Numbers.
#define READ(type, width, conjugated, elements) \
    ((conjugated) ? CONJUGATE(width, WIDEN(type, width, elements)) : WIDEN(type, width, elements))
