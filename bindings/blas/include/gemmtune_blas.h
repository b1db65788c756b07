/* libgemmtune_blas: the level 3 routines of CBLAS and of Fortran's BLAS, on host memory, with 32-bit integers.
 *
 *   gemm          C = alpha * op(A) * op(B) + beta * C, where op(A) is m x k and op(B) is k x n
 *   symm, hemm    C = alpha * A * B + beta * C, or with B * A, for a symmetric or Hermitian A
 *   syrk, herk    C = alpha * op(A) * op(A)' + beta * C, in one triangle of the n x n matrix C
 *   syr2k, her2k  The same with op(A) * op(B)' and op(B) * op(A)'
 *   trmm, trsm    B = alpha * op(A) * B, or with B * op(A), for a triangular A. trsm uses the inverse of A
 *
 * The first letter of a name gives the type: s, d, c or z. A complex number is a pair of floats for c, and of doubles
 * for z. Any size may be 0.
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
typedef enum CBLAS_UPLO { CblasUpper = 121, CblasLower = 122 } CBLAS_UPLO;
typedef enum CBLAS_DIAG { CblasNonUnit = 131, CblasUnit = 132 } CBLAS_DIAG;
typedef enum CBLAS_SIDE { CblasLeft = 141, CblasRight = 142 } CBLAS_SIDE;

#define GEMMTUNE_CBLAS(x, Element, Scalar) \
    void cblas_##x##gemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans_a, CBLAS_TRANSPOSE trans_b, int m, int n, int k, \
                         Scalar alpha, const Element* a, int lda, const Element* b, int ldb, Scalar beta, Element* c, \
                         int ldc); \
    GEMMTUNE_CBLAS_SYMMETRIC(cblas_##x##symm, cblas_##x##syrk, cblas_##x##syr2k, Element, Scalar, Scalar) \
    GEMMTUNE_CBLAS_TRIANGULAR(cblas_##x##trmm, Element, Scalar) \
    GEMMTUNE_CBLAS_TRIANGULAR(cblas_##x##trsm, Element, Scalar)

/* In the Hermitian routines, `Real` differs from `Scalar`. */
#define GEMMTUNE_CBLAS_SYMMETRIC(mm, rk, r2k, Element, Scalar, Real) \
    void mm(CBLAS_LAYOUT layout, CBLAS_SIDE side, CBLAS_UPLO uplo, int m, int n, Scalar alpha, const Element* a, \
            int lda, const Element* b, int ldb, Scalar beta, Element* c, int ldc); \
    void rk(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k, Real alpha, const Element* a, \
            int lda, Real beta, Element* c, int ldc); \
    void r2k(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k, Scalar alpha, \
             const Element* a, int lda, const Element* b, int ldb, Real beta, Element* c, int ldc);

#define GEMMTUNE_CBLAS_TRIANGULAR(name, Element, Scalar) \
    void name(CBLAS_LAYOUT layout, CBLAS_SIDE side, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, CBLAS_DIAG diag, int m, \
              int n, Scalar alpha, const Element* a, int lda, Element* b, int ldb);

GEMMTUNE_CBLAS(s, float, float)
GEMMTUNE_CBLAS(d, double, double)
GEMMTUNE_CBLAS(c, void, const void*)
GEMMTUNE_CBLAS(z, void, const void*)
GEMMTUNE_CBLAS_SYMMETRIC(cblas_chemm, cblas_cherk, cblas_cher2k, void, const void*, float)
GEMMTUNE_CBLAS_SYMMETRIC(cblas_zhemm, cblas_zherk, cblas_zher2k, void, const void*, double)

#undef GEMMTUNE_CBLAS
#undef GEMMTUNE_CBLAS_SYMMETRIC
#undef GEMMTUNE_CBLAS_TRIANGULAR
#endif

/* Fortran's routines: column-major, with every argument passed by address. An option is a letter in upper or lower
 * case: N, T or C for a transpose, L or R for a side, U or L for a triangle, and N or U for a diagonal. */
#define GEMMTUNE_FORTRAN(x, Element) \
    void x##gemm_(const char* trans_a, const char* trans_b, const int* m, const int* n, const int* k, \
                  const Element* alpha, const Element* a, const int* lda, const Element* b, const int* ldb, \
                  const Element* beta, Element* c, const int* ldc); \
    GEMMTUNE_FORTRAN_SYMMETRIC(x##symm_, x##syrk_, x##syr2k_, Element, Element) \
    GEMMTUNE_FORTRAN_TRIANGULAR(x##trmm_, Element) \
    GEMMTUNE_FORTRAN_TRIANGULAR(x##trsm_, Element)

#define GEMMTUNE_FORTRAN_SYMMETRIC(mm, rk, r2k, Element, Real) \
    void mm(const char* side, const char* uplo, const int* m, const int* n, const Element* alpha, const Element* a, \
            const int* lda, const Element* b, const int* ldb, const Element* beta, Element* c, const int* ldc); \
    void rk(const char* uplo, const char* trans, const int* n, const int* k, const Real* alpha, const Element* a, \
            const int* lda, const Real* beta, Element* c, const int* ldc); \
    void r2k(const char* uplo, const char* trans, const int* n, const int* k, const Element* alpha, const Element* a, \
             const int* lda, const Element* b, const int* ldb, const Real* beta, Element* c, const int* ldc);

#define GEMMTUNE_FORTRAN_TRIANGULAR(name, Element) \
    void name(const char* side, const char* uplo, const char* trans, const char* diag, const int* m, const int* n, \
              const Element* alpha, const Element* a, const int* lda, Element* b, const int* ldb);

GEMMTUNE_FORTRAN(s, float)
GEMMTUNE_FORTRAN(d, double)
GEMMTUNE_FORTRAN(c, void)
GEMMTUNE_FORTRAN(z, void)
GEMMTUNE_FORTRAN_SYMMETRIC(chemm_, cherk_, cher2k_, void, float)
GEMMTUNE_FORTRAN_SYMMETRIC(zhemm_, zherk_, zher2k_, void, double)

#undef GEMMTUNE_FORTRAN
#undef GEMMTUNE_FORTRAN_SYMMETRIC
#undef GEMMTUNE_FORTRAN_TRIANGULAR

#ifdef __cplusplus
}
#endif

#endif
