/* Multiplies two matrices in host memory.
 *
 *     cc dgemm.c $(pkg-config --cflags --libs gemmtune_blas) -o dgemm
 */
#include <gemmtune_blas.h>
#include <stdio.h>

int main(void) {
    enum { M = 2, N = 2, K = 3 };
    const double a[M * K] = {1, 2, 3, 4, 5, 6}, b[K * N] = {7, 8, 9, 10, 11, 12};
    double c[M * N];
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, M, N, K, 1.0, a, K, b, N, 0.0, c, N);
    printf("%g %g\n%g %g\n", c[0], c[1], c[2], c[3]);
    return 0;
}
