// The micro-kernel whose vectors run along k, LANES wide: each sum is a dot product. It wastes no lane on a B with few
// columns, and streams A's rows from where they lie. Numbers are real, and VECTOR is 1.

#define PANEL_WIDTH 1

typedef NUMBERS(LANES) UnalignedLanes __attribute__((aligned(1)));
typedef ELEMENTS(LANES) UnalignedRun __attribute__((aligned(1)));

typedef struct {
    __global const Element* row[MICRO_M];
    long stride_k;
} Strip;

typedef struct {
    __global const Number* column[MICRO_N];
} Panel;

INLINE Strip strip_at(const Input* a, __global const Number* unused, int first) {
    Strip strip;
    EACH(i, MICRO_M) strip.row[i] = a->origin + min(first + i, a->size_x - 1) * a->stride_x;
    strip.stride_k = a->stride_k;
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

INLINE void micro_kernel(Sums* sums, const Strip* a, Panel b, int depth) {
    const int whole = a->stride_k == 1 ? depth / LANES * LANES : 0;
    PACK(LANES) dots[MICRO_M][MICRO_N];
    EACH_SUM(i, j) dots[i][j].all = 0;
    UNROLL_BY(UNROLL) for (long k = 0; k < whole; k += LANES) {
        EACH_SUM(i, j) {
            const NUMBERS(LANES) run = WIDEN(LANES, *(__global const UnalignedRun*)(a->row[i] + k));
            dots[i][j].all = FMA(run, *(__global const UnalignedLanes*)(b.column[j] + k), dots[i][j].all);
        }
    }
    EACH_SUM(i, j) EACH(lane, LANES) sums->at[i][j] += dots[i][j].each[lane];
    for (long k = whole; k < depth; k++) {
        EACH_SUM(i, j) sums->at[i][j] += WIDEN(1, a->row[i][k * a->stride_k]) * b.column[j][k];
    }
}
