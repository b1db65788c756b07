/* libgemmtune: CLBlast's C functions for GEMM, the routines that are built on it, and convolution, with the same binary
 * interface, on gemm-tune's kernels. gemmtune.hpp declares them for C++.
 *
 * Every GEMM enqueues C = alpha * op(A) * op(B) + beta * C on the caller's queue, where op(A) is m x k and op(B) is
 * k x n. Offsets, leading dimensions and strides count elements. If `event` is not NULL, a successful call stores an
 * event there that ends when C is complete, and that the caller must release. Any thread may call any routine.
 *
 * To use CLBlast's other routines as well, include <clblast_c.h> before this file, and link -lgemmtune before
 * -lclblast.
 */
#ifndef GEMMTUNE_H
#define GEMMTUNE_H

#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#include <CL/opencl.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef CLBLAST_VERSION_MAJOR
typedef enum { CLBlastLayoutRowMajor = 101, CLBlastLayoutColMajor = 102 } CLBlastLayout;

typedef enum {
    CLBlastTransposeNo = 111,
    CLBlastTransposeYes = 112,
    CLBlastTransposeConjugate = 113
} CLBlastTranspose;

typedef enum { CLBlastTriangleUpper = 121, CLBlastTriangleLower = 122 } CLBlastTriangle;

typedef enum { CLBlastDiagonalNonUnit = 131, CLBlastDiagonalUnit = 132 } CLBlastDiagonal;

typedef enum { CLBlastSideLeft = 141, CLBlastSideRight = 142 } CLBlastSide;

typedef enum { CLBlastKernelModeCrossCorrelation = 151, CLBlastKernelModeConvolution = 152 } CLBlastKernelMode;

/* Any other of OpenCL's error codes may be returned too. */
typedef enum {
    CLBlastSuccess = 0,
    CLBlastTempBufferAllocFailure = -4,     /* The device has no room for scratch */
    CLBlastOpenCLOutOfResources = -5,
    CLBlastOpenCLOutOfHostMemory = -6,
    CLBlastOpenCLBuildProgramFailure = -11, /* The driver could build no kernel */
    CLBlastInvalidValue = -30,              /* An array or an output pointer is NULL */
    CLBlastInvalidCommandQueue = -36,
    CLBlastInvalidMemObject = -38,
    CLBlastInsufficientMemoryY = -1007,     /* The operand reaches past the end of its buffer */
    CLBlastInsufficientMemoryX = -1008,
    CLBlastInsufficientMemoryC = -1009,
    CLBlastInsufficientMemoryB = -1010,
    CLBlastInsufficientMemoryA = -1011,
    CLBlastInvalidIncrementY = -1012,       /* The increment is 0 */
    CLBlastInvalidIncrementX = -1013,
    CLBlastInvalidLeadDimC = -1014,         /* The leading dimension is less than a stored row or column */
    CLBlastInvalidLeadDimB = -1015,
    CLBlastInvalidLeadDimA = -1016,
    CLBlastInvalidDimension = -1017,        /* A size, or a convolution's stride or dilation, is 0 */
    CLBlastInvalidVectorY = -1018,          /* The operand is not a valid buffer */
    CLBlastInvalidVectorX = -1019,
    CLBlastInvalidMatrixC = -1020,
    CLBlastInvalidMatrixB = -1021,
    CLBlastInvalidMatrixA = -1022,
    CLBlastNotImplemented = -1024,          /* No kernel fits, as when a size exceeds 2^30 */
    CLBlastUnexpectedError = -2039,         /* A fault in this library */
    CLBlastUnknownError = -2040,            /* Standard error has the cause */
    CLBlastNoDoublePrecision = -2044,
    CLBlastNoHalfPrecision = -2045,         /* Never returned: half precision works on every device */
    CLBlastInvalidBatchCount = -2049,       /* batch_count is 0 */
    CLBlastInsufficientMemoryTemp = -2050   /* The temporary buffer is smaller than was asked for */
} CLBlastStatusCode;
#endif

#define GEMMTUNE_SHAPE \
    CLBlastLayout layout, CLBlastTranspose a_transpose, CLBlastTranspose b_transpose, size_t m, size_t n, size_t k

/* The routines of one type: with S and float, they are CLBlastSgemm, CLBlastSgemmStridedBatched, and so on. */
#define GEMMTUNE_ROUTINES(X, Number) \
    CLBlastStatusCode CLBlast##X##gemm( \
        GEMMTUNE_SHAPE, Number alpha, cl_mem a, size_t a_offset, size_t a_ld, cl_mem b, size_t b_offset, size_t b_ld, \
        Number beta, cl_mem c, size_t c_offset, size_t c_ld, cl_command_queue* queue, cl_event* event); \
    \
    /* Batch entry i of an operand starts at offset + i * stride. */ \
    CLBlastStatusCode CLBlast##X##gemmStridedBatched( \
        GEMMTUNE_SHAPE, Number alpha, cl_mem a, size_t a_offset, size_t a_ld, size_t a_stride, \
        cl_mem b, size_t b_offset, size_t b_ld, size_t b_stride, \
        Number beta, cl_mem c, size_t c_offset, size_t c_ld, size_t c_stride, \
        size_t batch_count, cl_command_queue* queue, cl_event* event); \
    \
    /* Each batch entry has its own alpha, beta and offsets. Its C must not overlap another entry's operands. */ \
    /* The call may wait for earlier commands on the queue. */ \
    CLBlastStatusCode CLBlast##X##gemmBatched( \
        GEMMTUNE_SHAPE, const Number* alphas, cl_mem a, const size_t* a_offsets, size_t a_ld, \
        cl_mem b, const size_t* b_offsets, size_t b_ld, \
        const Number* betas, cl_mem c, const size_t* c_offsets, size_t c_ld, \
        size_t batch_count, cl_command_queue* queue, cl_event* event); \
    \
    /* The same as gemm. Scratch is kept with the queue, so `temp` is checked and not used. It may be NULL. */ \
    CLBlastStatusCode CLBlast##X##gemmWithTempBuffer( \
        GEMMTUNE_SHAPE, Number alpha, cl_mem a, size_t a_offset, size_t a_ld, cl_mem b, size_t b_offset, size_t b_ld, \
        Number beta, cl_mem c, size_t c_offset, size_t c_ld, cl_command_queue* queue, cl_event* event, cl_mem temp); \
    \
    /* The bytes that `temp` must have: 0 for a small GEMM, and otherwise a few. */ \
    CLBlastStatusCode CLBlast##X##GemmTempBufferSize( \
        GEMMTUNE_SHAPE, size_t a_offset, size_t a_ld, size_t b_offset, size_t b_ld, size_t c_offset, size_t c_ld, \
        cl_command_queue* queue, size_t* temp_size);

GEMMTUNE_ROUTINES(S, float)
GEMMTUNE_ROUTINES(D, double)
GEMMTUNE_ROUTINES(C, cl_float2)
GEMMTUNE_ROUTINES(Z, cl_double2)
GEMMTUNE_ROUTINES(H, cl_half)

#define GEMMTUNE_MATRIX(name) cl_mem name, size_t name##_offset, size_t name##_ld
#define GEMMTUNE_VECTOR(name) cl_mem name, size_t name##_offset, size_t name##_inc
#define GEMMTUNE_QUEUE cl_command_queue* queue, cl_event* event

/* y = alpha * op(A) * x + beta * y, where A is m x n. */
#define GEMMTUNE_GEMV(name, Number) \
    CLBlastStatusCode CLBlast##name(CLBlastLayout layout, CLBlastTranspose a_transpose, size_t m, size_t n, \
        Number alpha, GEMMTUNE_MATRIX(a), GEMMTUNE_VECTOR(x), Number beta, GEMMTUNE_VECTOR(y), GEMMTUNE_QUEUE);

/* A = alpha * x * y' + A, where A is m x n. gerc conjugates y. */
#define GEMMTUNE_GER(name, Number) \
    CLBlastStatusCode CLBlast##name(CLBlastLayout layout, size_t m, size_t n, Number alpha, GEMMTUNE_VECTOR(x), \
        GEMMTUNE_VECTOR(y), GEMMTUNE_MATRIX(a), GEMMTUNE_QUEUE);

/* Of a symmetric or Hermitian matrix, only one triangle is read or written. ' transposes, and in the Hermitian routines
 * also conjugates. */
#define GEMMTUNE_SYMMETRIC(mm, rk, r2k, Number, Real) \
    /* C = alpha * A * B + beta * C, or with B * A, where C is m x n and A is symmetric. */ \
    CLBlastStatusCode CLBlast##mm(CLBlastLayout layout, CLBlastSide side, CLBlastTriangle triangle, size_t m, \
        size_t n, Number alpha, GEMMTUNE_MATRIX(a), GEMMTUNE_MATRIX(b), Number beta, GEMMTUNE_MATRIX(c), \
        GEMMTUNE_QUEUE); \
    \
    /* C = alpha * op(A) * op(A)' + beta * C, where op(A) is n x k and C is symmetric. */ \
    CLBlastStatusCode CLBlast##rk(CLBlastLayout layout, CLBlastTriangle triangle, CLBlastTranspose a_transpose, \
        size_t n, size_t k, Real alpha, GEMMTUNE_MATRIX(a), Real beta, GEMMTUNE_MATRIX(c), GEMMTUNE_QUEUE); \
    \
    /* C = X + X' + beta * C, where X is alpha * op(A) * op(B)'. */ \
    CLBlastStatusCode CLBlast##r2k(CLBlastLayout layout, CLBlastTriangle triangle, CLBlastTranspose ab_transpose, \
        size_t n, size_t k, Number alpha, GEMMTUNE_MATRIX(a), GEMMTUNE_MATRIX(b), Real beta, GEMMTUNE_MATRIX(c), \
        GEMMTUNE_QUEUE);

/* B = alpha * op(A) * B, or with B * op(A), where B is m x n and A is triangular. trsm uses the inverse of A. */
#define GEMMTUNE_TRIANGULAR(name, Number) \
    CLBlastStatusCode CLBlast##name(CLBlastLayout layout, CLBlastSide side, CLBlastTriangle triangle, \
        CLBlastTranspose a_transpose, CLBlastDiagonal diagonal, size_t m, size_t n, Number alpha, GEMMTUNE_MATRIX(a), \
        GEMMTUNE_MATRIX(b), GEMMTUNE_QUEUE);

#define GEMMTUNE_OTHERS(X, Number) \
    GEMMTUNE_GEMV(X##gemv, Number) \
    GEMMTUNE_SYMMETRIC(X##symm, X##syrk, X##syr2k, Number, Number) \
    GEMMTUNE_TRIANGULAR(X##trmm, Number)

GEMMTUNE_OTHERS(S, float)
GEMMTUNE_OTHERS(D, double)
GEMMTUNE_OTHERS(C, cl_float2)
GEMMTUNE_OTHERS(Z, cl_double2)
GEMMTUNE_OTHERS(H, cl_half)
GEMMTUNE_GER(Sger, float)
GEMMTUNE_GER(Dger, double)
GEMMTUNE_GER(Hger, cl_half)
GEMMTUNE_GER(Cgeru, cl_float2)
GEMMTUNE_GER(Zgeru, cl_double2)
GEMMTUNE_GER(Cgerc, cl_float2)
GEMMTUNE_GER(Zgerc, cl_double2)
GEMMTUNE_SYMMETRIC(Chemm, Cherk, Cher2k, cl_float2, float)
GEMMTUNE_SYMMETRIC(Zhemm, Zherk, Zher2k, cl_double2, double)
GEMMTUNE_TRIANGULAR(Strsm, float)
GEMMTUNE_TRIANGULAR(Dtrsm, double)
GEMMTUNE_TRIANGULAR(Ctrsm, cl_float2)
GEMMTUNE_TRIANGULAR(Ztrsm, cl_double2)

/* Convolves images (batch_count x channels x height x width) with filters (num_kernels x channels x kernel_h x
 * kernel_w), into batch_count x num_kernels images. All are stored with no gaps, and status codes call them A, B and C.
 * Neural networks use CLBlastKernelModeCrossCorrelation. CLBlastKernelModeConvolution flips the filters. */
#define GEMMTUNE_CONVOLUTION \
    CLBlastKernelMode kernel_mode, size_t channels, size_t height, size_t width, size_t kernel_h, size_t kernel_w, \
    size_t pad_h, size_t pad_w, size_t stride_h, size_t stride_w, size_t dilation_h, size_t dilation_w, \
    size_t num_kernels, size_t batch_count, cl_mem images, size_t images_offset, \
    cl_mem filters, size_t filters_offset, cl_mem result, size_t result_offset, cl_command_queue* queue, cl_event* event

CLBlastStatusCode CLBlastSconvgemm(GEMMTUNE_CONVOLUTION);
CLBlastStatusCode CLBlastHconvgemm(GEMMTUNE_CONVOLUTION);

#undef GEMMTUNE_CONVOLUTION
#undef GEMMTUNE_GEMV
#undef GEMMTUNE_GER
#undef GEMMTUNE_MATRIX
#undef GEMMTUNE_OTHERS
#undef GEMMTUNE_QUEUE
#undef GEMMTUNE_ROUTINES
#undef GEMMTUNE_SHAPE
#undef GEMMTUNE_SYMMETRIC
#undef GEMMTUNE_TRIANGULAR
#undef GEMMTUNE_VECTOR

/* Releases every queue, context, kernel and scratch buffer. Later calls read the tuning database again. */
CLBlastStatusCode CLBlastClearCache(void);

#ifdef __cplusplus
}
#endif

#endif
