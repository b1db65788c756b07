// The matrix instructions of a warp, on sm_80 and later. A part before this one defines MATRIX_TYPE.
//
// `mma` returns c + a * b, for 16 x 8 sums and 32 bytes of terms. With g = lane / 4 and t = lane % 4, a lane holds:
//
//   a  word t of the first 16 bytes of rows g and g + 8, and then of their second 16 bytes
//   b  word t of the first and the second 16 bytes of column g
//   c  columns 2t and 2t + 1 of row g, and then of row g + 8

typedef uint Word;
#define WORDS(count) JOIN(uint, count)

#define MMA_SHAPE_f16 "m16n8k16"
#define MMA_SHAPE_bf16 "m16n8k16"
#define MMA_SHAPE_tf32 "m16n8k8"
#define MMA_NAME(type) "mma.sync.aligned." JOIN(MMA_SHAPE_, type) ".row.col.f32." TEXT(type) "." TEXT(type) ".f32"

INLINE float4 mma(uint4 a, uint2 b, float4 c) {
    float c0 = c.x, c1 = c.y, c2 = c.z, c3 = c.w;
    asm volatile(MMA_NAME(MATRIX_TYPE) " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return LITERAL(float4)(c0, c1, c2, c3);
}

// Reads four blocks of eight lines of 16 bytes. Lanes 8i to 8i + 7 name the lines of block i, and each lane gets word t
// of line g from every block. If `transposed`, a block's 16-bit elements are transposed first.
INLINE uint4 read_blocks(__local const char* line, bool transposed) {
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
    if (GENERATION >= 90) asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(as_float(bits)));
    else asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(as_float(bits)));
    return bits;
}
