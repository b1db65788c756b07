// libgemmtune for C++: CLBlast's templates, with the same binary interface under GCC and clang.
//
// Each does what the function of the same name in gemmtune.h does. T is float, double, std::complex of either, or
// cl_half, wherever CLBlast has the routine in that type.
//
// To use CLBlast's other routines as well, include <clblast.h> before this file, and link -lgemmtune before -lclblast.
#ifndef GEMMTUNE_HPP
#define GEMMTUNE_HPP

#ifndef CLBLAST_CLBLAST_H_
#include <complex>
#include <cstddef>

#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#include <CL/opencl.h>
#endif

namespace clblast {

enum class Layout { kRowMajor = 101, kColMajor = 102 };
enum class Transpose { kNo = 111, kYes = 112, kConjugate = 113 };
enum class Triangle { kUpper = 121, kLower = 122 };
enum class Diagonal { kNonUnit = 131, kUnit = 132 };
enum class Side { kLeft = 141, kRight = 142 };
enum class KernelMode { kCrossCorrelation = 151, kConvolution = 152 };

// gemmtune.h says what each means.
enum class StatusCode {
    kSuccess = 0,
    kTempBufferAllocFailure = -4,
    kOpenCLOutOfResources = -5,
    kOpenCLOutOfHostMemory = -6,
    kOpenCLBuildProgramFailure = -11,
    kInvalidValue = -30,
    kInvalidCommandQueue = -36,
    kInvalidMemObject = -38,
    kInsufficientMemoryY = -1007,
    kInsufficientMemoryX = -1008,
    kInsufficientMemoryC = -1009,
    kInsufficientMemoryB = -1010,
    kInsufficientMemoryA = -1011,
    kInvalidIncrementY = -1012,
    kInvalidIncrementX = -1013,
    kInvalidLeadDimC = -1014,
    kInvalidLeadDimB = -1015,
    kInvalidLeadDimA = -1016,
    kInvalidDimension = -1017,
    kInvalidVectorY = -1018,
    kInvalidVectorX = -1019,
    kInvalidMatrixC = -1020,
    kInvalidMatrixB = -1021,
    kInvalidMatrixA = -1022,
    kNotImplemented = -1024,
    kUnexpectedError = -2039,
    kUnknownError = -2040,
    kNoDoublePrecision = -2044,
    kNoHalfPrecision = -2045,
    kInvalidBatchCount = -2049,
    kInsufficientMemoryTemp = -2050,
};

#define GEMMTUNE_SHAPE Layout layout, Transpose a_transpose, Transpose b_transpose, size_t m, size_t n, size_t k
#define GEMMTUNE_MATRIX(name) cl_mem name, size_t name##_offset, size_t name##_ld
#define GEMMTUNE_MATRICES(name) cl_mem name, const size_t* name##_offsets, size_t name##_ld
#define GEMMTUNE_VECTOR(name) cl_mem name, size_t name##_offset, size_t name##_inc
#define GEMMTUNE_QUEUE cl_command_queue* queue, cl_event* event = nullptr

template <typename T>
StatusCode Gemm(GEMMTUNE_SHAPE, T alpha, GEMMTUNE_MATRIX(a), GEMMTUNE_MATRIX(b), T beta, GEMMTUNE_MATRIX(c),
                GEMMTUNE_QUEUE, cl_mem temp = nullptr);

template <typename T>
StatusCode GemmStridedBatched(GEMMTUNE_SHAPE, T alpha, GEMMTUNE_MATRIX(a), size_t a_stride, GEMMTUNE_MATRIX(b),
                              size_t b_stride, T beta, GEMMTUNE_MATRIX(c), size_t c_stride, size_t batch_count,
                              GEMMTUNE_QUEUE);

template <typename T>
StatusCode GemmBatched(GEMMTUNE_SHAPE, const T* alphas, GEMMTUNE_MATRICES(a), GEMMTUNE_MATRICES(b), const T* betas,
                       GEMMTUNE_MATRICES(c), size_t batch_count, GEMMTUNE_QUEUE);

template <typename T>
StatusCode GemmTempBufferSize(GEMMTUNE_SHAPE, size_t a_offset, size_t a_ld, size_t b_offset, size_t b_ld,
                              size_t c_offset, size_t c_ld, cl_command_queue* queue, size_t& temp_size);

template <typename T>
StatusCode Gemv(Layout layout, Transpose a_transpose, size_t m, size_t n, T alpha, GEMMTUNE_MATRIX(a),
                GEMMTUNE_VECTOR(x), T beta, GEMMTUNE_VECTOR(y), GEMMTUNE_QUEUE);

template <typename T>
StatusCode Ger(Layout layout, size_t m, size_t n, T alpha, GEMMTUNE_VECTOR(x), GEMMTUNE_VECTOR(y), GEMMTUNE_MATRIX(a),
               GEMMTUNE_QUEUE);

template <typename T>
StatusCode Geru(Layout layout, size_t m, size_t n, T alpha, GEMMTUNE_VECTOR(x), GEMMTUNE_VECTOR(y), GEMMTUNE_MATRIX(a),
                GEMMTUNE_QUEUE);

template <typename T>
StatusCode Gerc(Layout layout, size_t m, size_t n, T alpha, GEMMTUNE_VECTOR(x), GEMMTUNE_VECTOR(y), GEMMTUNE_MATRIX(a),
                GEMMTUNE_QUEUE);

template <typename T>
StatusCode Symm(Layout layout, Side side, Triangle triangle, size_t m, size_t n, T alpha, GEMMTUNE_MATRIX(a),
                GEMMTUNE_MATRIX(b), T beta, GEMMTUNE_MATRIX(c), GEMMTUNE_QUEUE);

template <typename T>
StatusCode Hemm(Layout layout, Side side, Triangle triangle, size_t m, size_t n, T alpha, GEMMTUNE_MATRIX(a),
                GEMMTUNE_MATRIX(b), T beta, GEMMTUNE_MATRIX(c), GEMMTUNE_QUEUE);

template <typename T>
StatusCode Syrk(Layout layout, Triangle triangle, Transpose a_transpose, size_t n, size_t k, T alpha,
                GEMMTUNE_MATRIX(a), T beta, GEMMTUNE_MATRIX(c), GEMMTUNE_QUEUE);

// T is the real type of the scalars. The matrices are complex.
template <typename T>
StatusCode Herk(Layout layout, Triangle triangle, Transpose a_transpose, size_t n, size_t k, T alpha,
                GEMMTUNE_MATRIX(a), T beta, GEMMTUNE_MATRIX(c), GEMMTUNE_QUEUE);

template <typename T>
StatusCode Syr2k(Layout layout, Triangle triangle, Transpose ab_transpose, size_t n, size_t k, T alpha,
                 GEMMTUNE_MATRIX(a), GEMMTUNE_MATRIX(b), T beta, GEMMTUNE_MATRIX(c), GEMMTUNE_QUEUE);

// T is std::complex<U>.
template <typename T, typename U>
StatusCode Her2k(Layout layout, Triangle triangle, Transpose ab_transpose, size_t n, size_t k, T alpha,
                 GEMMTUNE_MATRIX(a), GEMMTUNE_MATRIX(b), U beta, GEMMTUNE_MATRIX(c), GEMMTUNE_QUEUE);

template <typename T>
StatusCode Trmm(Layout layout, Side side, Triangle triangle, Transpose a_transpose, Diagonal diagonal, size_t m,
                size_t n, T alpha, GEMMTUNE_MATRIX(a), GEMMTUNE_MATRIX(b), GEMMTUNE_QUEUE);

template <typename T>
StatusCode Trsm(Layout layout, Side side, Triangle triangle, Transpose a_transpose, Diagonal diagonal, size_t m,
                size_t n, T alpha, GEMMTUNE_MATRIX(a), GEMMTUNE_MATRIX(b), GEMMTUNE_QUEUE);

// T is float or cl_half.
template <typename T>
StatusCode Convgemm(KernelMode kernel_mode, size_t channels, size_t height, size_t width, size_t kernel_h,
                    size_t kernel_w, size_t pad_h, size_t pad_w, size_t stride_h, size_t stride_w, size_t dilation_h,
                    size_t dilation_w, size_t num_kernels, size_t batch_count, cl_mem images, size_t images_offset,
                    cl_mem filters, size_t filters_offset, cl_mem result, size_t result_offset, GEMMTUNE_QUEUE);

StatusCode ClearCache();

#undef GEMMTUNE_MATRICES
#undef GEMMTUNE_MATRIX
#undef GEMMTUNE_QUEUE
#undef GEMMTUNE_SHAPE
#undef GEMMTUNE_VECTOR

}  // namespace clblast
#endif

#endif
