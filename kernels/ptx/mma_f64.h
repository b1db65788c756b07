// The `mma` of mma.h for doubles. A word is one of them, so it takes 64 bytes of terms. It rounds as `fma` does.

typedef double Word;
#define WORDS(count) JOIN(double, count)

#if GENERATION >= 90

INLINE double4 mma(double4 a, double2 b, double4 c) {
    double c0 = c.x, c1 = c.y, c2 = c.z, c3 = c.w;
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3) : "d"(a.x), "d"(a.y), "d"(a.z), "d"(a.w), "d"(b.x), "d"(b.y));
    return LITERAL(double4)(c0, c1, c2, c3);
}

#else

// Eight rows and four terms, which is all that Ampere has.
INLINE double2 quarter_mma(double a, double b, double2 c) {
    double c0 = c.x, c1 = c.y;
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(c0), "+d"(c1) : "d"(a), "d"(b));
    return LITERAL(double2)(c0, c1);
}

INLINE double4 mma(double4 a, double2 b, double4 c) {
    const double2 upper = quarter_mma(a.x, b.x, LOWER(c)), lower = quarter_mma(a.y, b.x, UPPER(c));
    return LITERAL(double4)(quarter_mma(a.z, b.y, upper), quarter_mma(a.w, b.y, lower));
}

#endif
