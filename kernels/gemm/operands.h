// The arguments that every GEMM kernel starts with: C = alpha * A * B + beta * C, for each item of a batch.
//
// An operand is an offset and three strides, in elements. There are no transposes below this point, and A and B look
// alike: both are indexed by (x, k), where x is a row of C for A and a column of C for B.
//
// C is not read when beta is 0, and A and B are not read when there are no terms.
//
// Two parts come before this one. sides.h has the store finish its results, and conv/windows.h makes B of the windows
// on images. Each has a twin that changes nothing.
#define GEMM_PARAMETERS \
    WINDOW_PARAMETERS \
    __global const Element* restrict a, long a_offset, long a_stride_item, long a_stride_m, long a_stride_k, \
    __global const Element* restrict b, long b_offset, long b_stride_item, long b_stride_k, long b_stride_n, \
    __global Result* restrict c, long c_offset, long c_stride_item, long c_stride_m, long c_stride_n, \
    Number alpha, Number beta, int m, int n, int k SIDE_PARAMETERS

// An element of C: as those of A and B, or as wide as the sums.
#if WIDE_OUTPUT
typedef Number Result;
#define RESULTS(width) NUMBERS(width)
#define FROM_RESULTS(width, results) (results)
#define TO_RESULTS(width, numbers) (numbers)
#else
typedef Element Result;
#define RESULTS ELEMENTS
#define FROM_RESULTS WIDEN
#define TO_RESULTS NARROW
#endif

typedef struct {
    __global const Element* origin;
    long stride_x, stride_k;
    int size_x, size_k;
    WINDOW_FIELDS
} Input;

typedef struct {
    __global Result* origin;
    long stride_m, stride_n;
    int size_m, size_n;
    Number alpha, beta;
    SIDE_FIELDS
    GAP_FIELDS
} Output;

// One item's operands. The inputs are cut to `depth` terms, from term `first`.
#define INPUT_A(item, first, depth) \
    {a + a_offset + (item) * a_stride_item + (first) * a_stride_k, a_stride_m, a_stride_k, m, depth, WINDOWS(first)}
#define OUTPUT_C(item) \
    {c + c_offset + (item) * c_stride_item, c_stride_m, c_stride_n, m, n, alpha, beta, SIDES_OF(item) GAPS}

// A row and a column of C.
typedef struct {
    int m, n;
} Position;

// The Numbers that `width` elements of an input stand for.
#define READ(width, conjugated, elements) \
    ((conjugated) ? CONJUGATE(width, WIDEN(width, elements)) : WIDEN(width, elements))

// The elements of C, from (row, column) on, that `width` sums make when beta is 0. `Run` is the type in which so many
// Elements can be read there.
#define SCALED(width, Run, c, row, column, sums) \
    TO_RESULTS(width, FINISHED(width, Run, c, row, column, TIMES(width, (c)->alpha, sums)))

// What they make of elements that were `before`, which is not looked at when beta is 0.
#define BLENDED(width, Run, c, row, column, before, sums) \
    TO_RESULTS(width, FINISHED(width, Run, c, row, column, IS_ZERO((c)->beta) \
        ? TIMES(width, (c)->alpha, sums) \
        : TIMES(width, (c)->alpha, sums) + TIMES(width, (c)->beta, FROM_RESULTS(width, before))))

#define BLEND(width, Run, c, row, column, target, sums) \
    (*(target) = BLENDED(width, Run, c, row, column, *(target), sums))
