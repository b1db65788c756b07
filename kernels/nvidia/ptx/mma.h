// `mma.sync`, a warp's tensor-core instruction on sm_80 and later, for inputs of MMA_TYPE.
//
// `mma` returns c + a * b, for 16 x 8 accumulators and 8 words of k. With g = lane / 4 and t = lane % 4, a lane holds:
//
//   a  word t of rows g and g + 8, and then their word t + 4
//   b  words t and t + 4 of column g
//   c  columns 2t and 2t + 1 of row g, and then of row g + 8

#if DOUBLE
// A word is a double. The instruction rounds as `fma` does.
typedef double Word;
#define WORDS(count) JOIN(double, count)

#if COMPUTE_CAPABILITY >= 90
INLINE double4 mma(double4 a, double2 b, double4 c) {
    double c0 = c.x, c1 = c.y, c2 = c.z, c3 = c.w;
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3) : "d"(a.x), "d"(a.y), "d"(a.z), "d"(a.w), "d"(b.x), "d"(b.y));
    return LITERAL(double4)(c0, c1, c2, c3);
}
#else
// Eight rows and four values of k, which is all that Ampere has.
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
#else
typedef uint Word;
#define WORDS(count) JOIN(uint, count)

#if INTEGER
INLINE int4 mma(uint4 a, uint2 b, int4 c) {
    int c0 = c.x, c1 = c.y, c2 = c.z, c3 = c.w;
    asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return LITERAL(int4)(c0, c1, c2, c3);
}
#else
#define MMA_SHAPE_f16 "m16n8k16"
#define MMA_SHAPE_bf16 "m16n8k16"
#define MMA_SHAPE_tf32 "m16n8k8"
#define MMA_NAME(type) "mma.sync.aligned." JOIN(MMA_SHAPE_, type) ".row.col.f32." TEXT(type) "." TEXT(type) ".f32"

INLINE float4 mma(uint4 a, uint2 b, float4 c) {
    float c0 = c.x, c1 = c.y, c2 = c.z, c3 = c.w;
    asm volatile(MMA_NAME(MMA_TYPE) " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return LITERAL(float4)(c0, c1, c2, c3);
}
#endif

// Reads four blocks of eight lines of 16 bytes. Lanes 8i to 8i + 7 name the lines of block i, and each lane gets word t
// of line g from every block. If `transposed`, a block's 16-bit elements are transposed first.
INLINE uint4 ldmatrix(__local const char* line, bool transposed) {
    uint x, y, z, w;
#define LDMATRIX(option) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(SHARED(line)) : "memory")
    if (transposed) LDMATRIX(".trans");
    else LDMATRIX("");
    return LITERAL(uint4)(x, y, z, w);
}

// Hopper has an instruction for it, with ties to even. Before that it takes two, and ties go away from zero.
INLINE uint nearest_tf32(uint bits) {
    if (COMPUTE_CAPABILITY >= 90) asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(as_float(bits)));
    else asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(as_float(bits)));
    return bits;
}
#endif
