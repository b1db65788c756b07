// The scales and zero points of an 8-bit GEMM. They are epilogue inputs, with a value for each row of A or column of B:
//
//   scale_a * scale_b * sum((a - zero_a) * (b - zero_b))
//
// The main loop only sums a * b. The rest follows from the sums of A's rows and B's columns, by a launch before it.

typedef ELEMENTS(SCALE_A_TYPE, 1) SCALE_A_Element, SCALE_B_Element;

#define SCALING_PARAMETERS \
    , INPUT_PARAMETERS(scale_a, SCALE_A), INPUT_PARAMETERS(scale_b, SCALE_B) ZERO_POINT_PARAMETERS
#define SCALING_FIELDS EpilogueInput scale_a, scale_b; ZERO_POINT_FIELDS
#define SCALING_VALUES(entry) INPUT_VALUES(scale_a, entry), INPUT_VALUES(scale_b, entry), ZERO_POINT_VALUES(entry)
#define SCALING_IS_CONTIGUOUS(c) (IS_CONTIGUOUS(c, scale_b, SCALE_B) && ZERO_POINTS_ARE_CONTIGUOUS(c))

#define DEQUANTIZED(width, VECTOR_OF, c, row, column, acc) \
    (TO_RESULTS(width, CENTRED(width, VECTOR_OF, c, row, column, acc)) * \
     INPUT_AT(RESULTS(width), 1, width, VECTOR_OF, c, scale_a, SCALE_A, row, column) * \
     INPUT_AT(RESULTS(width), 1, width, VECTOR_OF, c, scale_b, SCALE_B, row, column))

#if ZERO_POINTS
typedef uchar ZERO_POINT_A_Element, ZERO_POINT_B_Element;
typedef int SUM_A_Element, SUM_B_Element;

// A's sums are of a - zero_a, and matter only if B has zero points. B's are of b, and matter only if A has them.
#define SUM_A_TYPE number
#define SUM_A_GIVEN ZERO_POINT_B_GIVEN
#define SUM_A_DOWN 1
#define SUM_A_ACROSS 0
#define SUM_B_TYPE number
#define SUM_B_GIVEN ZERO_POINT_A_GIVEN
#define SUM_B_DOWN 0
#define SUM_B_ACROSS 1

#define ZERO_POINT_PARAMETERS \
    , INPUT_PARAMETERS(zero_a, ZERO_POINT_A), INPUT_PARAMETERS(zero_b, ZERO_POINT_B), INPUT_PARAMETERS(sum_a, SUM_A), \
    INPUT_PARAMETERS(sum_b, SUM_B)
#define ZERO_POINT_FIELDS EpilogueInput zero_a, zero_b, sum_a, sum_b;
#define ZERO_POINT_VALUES(entry) \
    INPUT_VALUES(zero_a, entry), INPUT_VALUES(zero_b, entry), INPUT_VALUES(sum_a, entry), INPUT_VALUES(sum_b, entry),
#define ZERO_POINTS_ARE_CONTIGUOUS(c) IS_CONTIGUOUS(c, zero_b, ZERO_POINT_B)

// The limit on k keeps each step within 32 bits.
#define CENTRED(width, VECTOR_OF, c, row, column, acc) \
    ((acc) - INPUT_AT(NUMBERS(width), 0, width, VECTOR_OF, c, zero_a, ZERO_POINT_A, row, column) * \
             INPUT_AT(NUMBERS(width), 0, width, VECTOR_OF, c, sum_b, SUM_B, row, column) \
           - INPUT_AT(NUMBERS(width), 0, width, VECTOR_OF, c, zero_b, ZERO_POINT_B, row, column) * \
             INPUT_AT(NUMBERS(width), 0, width, VECTOR_OF, c, sum_a, SUM_A, row, column))

// Sums each x of an input along k, less its zero point if `centres`. A work-group takes SUM_SIDE values of x with
// SUM_SIDE threads for each, and its neighbouring threads lie along the contiguous axis.
KERNEL_OF(SUM_SIDE * SUM_SIDE)
void sum_along_k(__global const uchar* input, long offset, long stride_batch, long stride_x, long stride_k,
                 __global const uchar* zero, long zero_offset, long zero_stride_batch, long zero_stride_x, int centres,
                 __global int* sums, long sums_offset, long sums_stride_batch, int size_x, int size_k) {
    LOCAL int shares[SUM_SIDE][SUM_SIDE + 1];
    const int groups = (size_x - 1) / SUM_SIDE + 1, entry = get_group_id(0) / groups;
    const int fast = get_local_id(0) % SUM_SIDE, slow = get_local_id(0) / SUM_SIDE;
    const int line = stride_k == 1 ? slow : fast, slice = stride_k == 1 ? fast : slow;
    const int x = get_group_id(0) % groups * SUM_SIDE + line;
    __global const uchar* first = input + offset + entry * stride_batch + min(x, size_x - 1) * stride_x;
    int sum = 0;
    UNROLL_BY(8) for (int k = slice; k < size_k; k += SUM_SIDE) sum += WIDEN_i8(1, first[k * stride_k]);
    shares[line][slice] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (slice > 0 || x >= size_x) return;
    EACH(other, SUM_SIDE - 1) sum += shares[line][other + 1];
    if (centres) sum -= size_k * WIDEN_i8(1, zero[zero_offset + entry * zero_stride_batch + x * zero_stride_x]);
    sums[sums_offset + entry * sums_stride_batch + x] = sum;
}
#else
#define ZERO_POINT_PARAMETERS
#define ZERO_POINT_FIELDS
#define ZERO_POINT_VALUES(entry)
#define ZERO_POINTS_ARE_CONTIGUOUS(c) true
#define CENTRED(width, VECTOR_OF, c, row, column, acc) (acc)
#endif
