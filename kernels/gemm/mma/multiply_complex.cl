// Multiplies one slice's fragments into complex sums. To the matrix units, a term (x + iy)(u + iv) is two real ones:
// x * u + y * -v for the real part, and x * v + y * u for the other. Conjugation only changes those signs.

#define PARTS(part) LITERAL(WORDS(4))(upper[0].part, upper[1].part, lower[0].part, lower[1].part)

INLINE void multiply(Sums* sums, Fragments* fragments, __local const char* stage, int slice) {
    EACH(j, RUNS_N) {
        const Word u = fragments->b[j][0], v = B_CONJUGATED ? -fragments->b[j][1] : fragments->b[j][1];
        EACH(i, WARP_M / 16) {
            Number *upper = sums->at[2 * i][j].each, *lower = sums->at[2 * i + 1][j].each;
            const WORDS(4) real = mma(A_OF(fragments, i), LITERAL(WORDS(2))(u, A_CONJUGATED ? v : -v), PARTS(x));
            const WORDS(4) imaginary = mma(A_OF(fragments, i), LITERAL(WORDS(2))(v, A_CONJUGATED ? -u : u), PARTS(y));
            upper[0] = LITERAL(Number)(real.x, imaginary.x);
            upper[1] = LITERAL(Number)(real.y, imaginary.y);
            lower[0] = LITERAL(Number)(real.z, imaginary.z);
            lower[1] = LITERAL(Number)(real.w, imaginary.w);
        }
    }
}
