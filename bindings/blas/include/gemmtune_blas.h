/* libgemmtune_blas: the GEMM routines of CBLAS and of Fortran's BLAS, on host memory, with 32-bit integers.
 *
 * Each sets C = alpha * op(A) * op(B) + beta * C, where op(A) is m x k and op(B) is k x n. Any size may be 0.
 *
 * A call runs on an OpenCL device where that is expected to be faster. Any other call, and one with an illegal
 * argument, is passed to the program's other BLAS. If there is none, this library computes on the host itself, and
 * reports an illegal argument to xerbla_ or cblas_xerbla, which a program may define. C is then left unchanged.
 *
 * To use other routines as well, include <cblas.h> before this file, and link -lgemmtune_blas before -lblas.
 */
#ifndef GEMMTUNE_BLAS_H
#define GEMMTUNE_BLAS_H

#ifdef __cplusplus
extern "C" {
#endif

#ifndef CBLAS_H
typedef enum CBLAS_LAYOUT { CblasRowMajor = 101, CblasColMajor = 102 } CBLAS_LAYOUT;
typedef enum CBLAS_TRANSPOSE { CblasNoTrans = 111, CblasTrans = 112, CblasConjTrans = 113 } CBLAS_TRANSPOSE;

void cblas_sgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans_a, CBLAS_TRANSPOSE trans_b, int m, int n, int k,
                 float alpha, const float* a, int lda, const float* b, int ldb, float beta, float* c, int ldc);
void cblas_dgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans_a, CBLAS_TRANSPOSE trans_b, int m, int n, int k,
                 double alpha, const double* a, int lda, const double* b, int ldb, double beta, double* c, int ldc);

/* A complex number is a pair of floats for c, and of doubles for z. */
void cblas_cgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans_a, CBLAS_TRANSPOSE trans_b, int m, int n, int k,
                 const void* alpha, const void* a, int lda, const void* b, int ldb, const void* beta, void* c, int ldc);
void cblas_zgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans_a, CBLAS_TRANSPOSE trans_b, int m, int n, int k,
                 const void* alpha, const void* a, int lda, const void* b, int ldb, const void* beta, void* c, int ldc);
#endif

/* Fortran's routines: column-major, with every argument passed by address. A transpose is 'N', 'T' or 'C', in upper or
 * lower case. */
void sgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k, const float* alpha,
            const float* a, const int* lda, const float* b, const int* ldb, const float* beta, float* c,
            const int* ldc);
void dgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k, const double* alpha,
            const double* a, const int* lda, const double* b, const int* ldb, const double* beta, double* c,
            const int* ldc);
void cgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k, const void* alpha,
            const void* a, const int* lda, const void* b, const int* ldb, const void* beta, void* c, const int* ldc);
void zgemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k, const void* alpha,
            const void* a, const int* lda, const void* b, const int* ldb, const void* beta, void* c, const int* ldc);

#ifdef __cplusplus
}
#endif

#endif
