/* Empty, late and illegal calls, in a program with no other BLAS. With OWN_HANDLERS, it hears of the last itself. */
#include <gemmtune_blas.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef OWN_HANDLERS
void cblas_xerbla(int position, const char* name, const char* format, ...) {
    printf("%s %d%s\n", name, position, format);
}
#endif

static void at_exit(void) {
    static double a[200 * 200] = {3}, c[200 * 200];
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 100, 100, 100, 1, a, 200, a, 200, 0, c, 200);
    if (c[0] != 9) abort();
}

int main(void) {
    const float a[4] = {1, 2, 3, 4}, zero = 0, two = 2;
    const int none = 0, side = 2, minus = -1;
    float c[4] = {NAN, NAN, NAN, NAN};
    at_exit();
    atexit(at_exit);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 0, 2, 2, 1, NULL, 2, NULL, 2, 0, NULL, 2);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, 2, 2, 2, 1, a, 2, a, 2, 0, c, 2);
    sgemm_("n", "transposed", &side, &side, &none, &two, NULL, &side, NULL, &side, &two, c, &side);
    sgemm_("N", "N", &side, &side, &side, &zero, NULL, &side, NULL, &side, &two, c, &side);

    cblas_sgemm(0, CblasNoTrans, CblasNoTrans, 2, 2, 2, 1, a, 2, a, 2, 0, c, 2);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, 0, 2, 2, 2, 1, a, 2, a, 2, 0, c, 2);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, -1, 2, 2, 1, a, 2, a, 2, 0, c, 2);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 2, 2, 2, 1, a, 1, a, 2, 0, c, 2);
    cblas_sgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, 2, 2, 2, 1, a, 2, a, 1, 0, c, 2);
    sgemm_("N", "N", &side, &side, &minus, &two, a, &side, a, &side, &two, c, &side);
    printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
    return 0;
}
