// The arguments that every GEMM kernel starts with: C = alpha * A * B + beta * C.
//
// An operand is an offset and two strides, in elements. There are no transposes below this point, and A and B look
// alike: both are indexed by (x, k), where x is a row of C for A and a column of C for B.
//
// A launch covers the terms k_begin <= k < k_end. With k_begin > 0 it adds to what an earlier launch left in C.
// C is not read when beta is 0, and A and B are not read when there are no terms.
#define GEMM_PARAMETERS \
    __global const float* restrict a, long a_offset, long a_stride_m, long a_stride_k, \
    __global const float* restrict b, long b_offset, long b_stride_k, long b_stride_n, \
    __global float* restrict c, long c_offset, long c_stride_m, long c_stride_n, \
    float alpha, float beta, int m, int n, int k_begin, int k_end

typedef struct {
    __global const float* origin;
    long stride_x, stride_k;
    int size_x, size_k;
} Input;

typedef struct {
    __global float* origin;
    long stride_m, stride_n;
    int size_m, size_n;
    float alpha, beta;
} Output;

#define INPUT_A {a + a_offset + k_begin * a_stride_k, a_stride_m, a_stride_k, m, k_end - k_begin}
#define INPUT_B {b + b_offset + k_begin * b_stride_k, b_stride_n, b_stride_k, n, k_end - k_begin}
#define OUTPUT_C {c + c_offset, c_stride_m, c_stride_n, m, n, alpha, k_begin == 0 ? beta : 1.0f}

// A row and a column of C.
typedef struct {
    int m, n;
} Position;

// Blends one sum, or a vector of them, into the C at `target`.
#define BLEND(c, target, sum) \
    (*(target) = (c)->beta == 0.0f ? (c)->alpha * (sum) : (c)->alpha * (sum) + (c)->beta * *(target))
