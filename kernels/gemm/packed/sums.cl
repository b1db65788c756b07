// MICRO_M x MICRO_N sums, which a micro-kernel keeps in registers for a whole block of k. The part that follows is that
// micro-kernel. It says how each input is packed, and defines `strip_at`, `panel_at` and `micro_kernel`.

#define MICRO_N (MICRO_VECTORS * VECTOR)

// Left to the compiler to contract: `fma` is emulated on CPUs that lack it, and `mad` is not fused on PoCL.
#define FMA(a, b, sum) ((a) * (b) + (sum))

#define EACH_SUM(i, v) EACH(i, MICRO_M) EACH(v, MICRO_VECTORS)

typedef struct {
    Vector at[MICRO_M][MICRO_VECTORS];
} Sums;

typedef RESULTS(VECTOR) UnalignedResults __attribute__((aligned(1)));

// It handles C's edges, and reads C only when beta is not 0.
INLINE void store(const Output* c, const Sums* sums, Position corner) {
    __global Result* first = c->origin + corner.m * c->stride_m + corner.n * c->stride_n;
    const int rows = min(MICRO_M, c->size_m - corner.m), columns = min(MICRO_N, c->size_n - corner.n);
    if (rows == MICRO_M && columns == MICRO_N && c->stride_n == 1 && SIDES_ARE_CONTIGUOUS(c) &&
        GAP(c, corner.n) == GAP(c, corner.n + MICRO_N - 1)) {
        EACH_SUM(i, v) {
            __global UnalignedResults* row = (__global UnalignedResults*)(first + i * c->stride_m + GAP(c, corner.n));
            BLEND(VECTOR, UnalignedElements, c, corner.m + i, corner.n + v * VECTOR, row + v, sums->at[i][v]);
        }
        return;
    }
    // Run-time indices would move the sums out of their registers, so they go to a copy.
    union { Vector vectors[MICRO_VECTORS]; Number each[MICRO_N]; } copy[MICRO_M];
    EACH_SUM(i, v) copy[i].vectors[v] = sums->at[i][v];
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++) {
            __global Result* target = first + i * c->stride_m + j * c->stride_n + GAP(c, corner.n + j);
            BLEND(1, Element, c, corner.m + i, corner.n + j, target, copy[i].each[j]);
        }
    }
}
