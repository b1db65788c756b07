// The micro-kernels of the `packed` family. One keeps MICRO_M x MICRO_N accumulators in registers for a whole block of
// k. It multiplies a Strip of MICRO_M rows of A by a Panel of MICRO_N columns of B, as `packed.cl` packs them.

#define MICRO_N (MICRO_VECTORS * VECTOR)

// Left to the compiler to contract: `fma` is emulated on CPUs that lack it, and `mad` is not fused on PoCL.
#define FMA(a, b, sum) ((a) * (b) + (sum))

#define EACH_VECTOR(i, v) EACH(i, MICRO_M) EACH(v, MICRO_VECTORS)

typedef struct {
    Vector at[MICRO_M][MICRO_VECTORS];
} Accumulators;

#if DOT_LANES
// For a GEMV or a tiny C, vectors of DOT_LANES run along k, and each accumulator is a dot product. That wastes no lane
// on a B with few columns. A K-major A is streamed from where it lies, and any other is packed. Numbers are real, and
// VECTOR is 1.
#define STRIP_WIDTH 1
#define PANEL_WIDTH 1

#if PACK_A
#define ROW_TYPE number
#else
#define ROW_TYPE A_TYPE
#endif
typedef ELEMENTS(ROW_TYPE, 1) RowElement;
typedef ELEMENTS(ROW_TYPE, DOT_LANES) UnalignedRowLanes __attribute__((aligned(1)));
typedef NUMBERS(DOT_LANES) UnalignedLanes __attribute__((aligned(1)));

// The sum of a vector's lanes, by halves. Lane by lane, it would take longer than a short dot product.
#define SUM2(vector) (LOWER(vector) + UPPER(vector))
#define SUM4(vector) SUM2(SUM2(vector))
#define SUM8(vector) SUM2(SUM4(vector))
#define SUM16(vector) SUM2(SUM8(vector))

typedef struct {
    __global const RowElement* row[MICRO_M];
    long stride_k;
} Strip;

typedef struct {
    __global const Number* column[MICRO_N];
} Panel;

INLINE Strip strip_at(const Input* a, __global const Number* packed, int first) {
    __global const RowElement* origin = PACK_A ? (__global const RowElement*)packed : ELEMENTS_OF(RowElement, a);
    const long stride_x = PACK_A ? a->size_k : a->stride_x;
    Strip strip;
    EACH(i, MICRO_M) strip.row[i] = origin + min(first + i, a->size_x - 1) * stride_x;
    strip.stride_k = PACK_A ? 1 : a->stride_k;
    return strip;
}

INLINE int columns_in_place(const Input* b) {
    return 0;
}

INLINE Panel panel_at(const Input* b, __global const Number* packed, int first) {
    Panel panel;
    EACH(j, MICRO_N) panel.column[j] = packed + min(first + j, b->size_x - 1) * b->size_k;
    return panel;
}

INLINE void micro_kernel(Accumulators* acc, const Strip* a, Panel b, int size_k) {
    const int vectorized = a->stride_k == 1 ? size_k / DOT_LANES * DOT_LANES : 0;
    NUMBERS(DOT_LANES) dots[MICRO_M][MICRO_N];
    EACH_VECTOR(i, j) dots[i][j] = 0;
    UNROLL_BY(UNROLL) for (long k = 0; k < vectorized; k += DOT_LANES) {
        EACH_VECTOR(i, j) {
            const NUMBERS(DOT_LANES) row =
                WIDEN(ROW_TYPE, DOT_LANES, *(__global const UnalignedRowLanes*)(a->row[i] + k));
            dots[i][j] = FMA(row, *(__global const UnalignedLanes*)(b.column[j] + k), dots[i][j]);
        }
    }
    EACH_VECTOR(i, j) acc->at[i][j] += JOIN(SUM, DOT_LANES)(dots[i][j]);
    for (long k = vectorized; k < size_k; k++) {
        EACH_VECTOR(i, j) acc->at[i][j] += WIDEN(ROW_TYPE, 1, a->row[i][k * a->stride_k]) * b.column[j][k];
    }
}
#else
// Vectors run along n, and each k adds an outer product. An input is read in place unless PACK_A or PACK_B says
// otherwise. The plan allows that only where its elements are Numbers already.
#define STRIP_WIDTH MICRO_M
#define PANEL_WIDTH MICRO_N

typedef struct {
    __global const Number* row[MICRO_M];
    long stride_k;
} Strip;

typedef struct {
    __global const Number* origin;
    long stride_k;
} Panel;

INLINE Strip strip_at(const Input* a, __global const Number* packed, int first) {
    Strip strip;
#if A_IM2COL
    EACH(i, MICRO_M) strip.row[i] = packed + min(first + i, a->size_x - 1) * a->size_k;
    strip.stride_k = 1;
#else
    EACH(i, MICRO_M) {
        strip.row[i] = PACK_A ? packed + first * a->size_k + i
                              : ELEMENTS_OF(Number, a) + min(first + i, a->size_x - 1) * a->stride_x;
    }
    strip.stride_k = PACK_A ? MICRO_M : a->stride_k;
#endif
    return strip;
}

// The columns of a block of B that need no packing.
INLINE int columns_in_place(const Input* b) {
    return PACK_B ? 0 : contiguous_part(b, MICRO_N);
}

INLINE Panel panel_at(const Input* b, __global const Number* packed, int first) {
    const Panel copy = {packed + first * b->size_k, MICRO_N};
    const Panel in_place = {ELEMENTS_OF(Number, b) + first, b->stride_k};
    return !PACK_B && first < columns_in_place(b) ? in_place : copy;
}

INLINE void micro_kernel(Accumulators* acc, const Strip* a, Panel b, int size_k) {
    UNROLL_BY(UNROLL) for (long k = 0; k < size_k; k++) {
        __global const UnalignedVector* vectors = (__global const UnalignedVector*)(b.origin + k * b.stride_k);
        EACH_VECTOR(i, v) {
            acc->at[i][v] = MULTIPLY_ADD(VECTOR, FACTOR_AT(a->row[i] + k * a->stride_k), vectors[v], acc->at[i][v]);
        }
    }
}
#endif
