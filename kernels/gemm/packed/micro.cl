// The micro-kernel: MICRO_M x MICRO_N sums that stay in vector registers for a whole block of k.
//
// It reads B from a packed panel, and A from a packed panel too if PACK_A, or else from rows that are contiguous along
// k. It handles C's edges, and reads C only when beta is not 0.

#define MICRO_N (MICRO_VECTORS * VECTOR)

typedef struct {
    Vector at[MICRO_M][MICRO_VECTORS];
} Sums;

typedef struct {
    __global const float* row[MICRO_M];
} Strip;

// MICRO_M rows of a block of A, from row `first`.
INLINE Strip strip_of(const Input* a, int first) {
    Strip strip;
    EACH(i, MICRO_M) {
        strip.row[i] = a->origin + (PACK_A ? first * a->stride_x + i : min(first + i, a->size_x - 1) * a->stride_x);
    }
    return strip;
}

INLINE void store(const Output* c, const Sums* sums, Position corner) {
    __global float* first = c->origin + corner.m * c->stride_m + corner.n * c->stride_n;
    const int rows = min(MICRO_M, c->size_m - corner.m), columns = min(MICRO_N, c->size_n - corner.n);
    if (rows == MICRO_M && columns == MICRO_N && c->stride_n == 1) {
        EACH(i, MICRO_M) EACH(v, MICRO_VECTORS) {
            BLEND(c, (__global UnalignedVector*)(first + i * c->stride_m) + v, sums->at[i][v]);
        }
        return;
    }
    // Run-time indices would move the sums out of their registers, so they go to a copy.
    union { Vector vectors[MICRO_VECTORS]; float each[MICRO_N]; } copy[MICRO_M];
    EACH(i, MICRO_M) EACH(v, MICRO_VECTORS) copy[i].vectors[v] = sums->at[i][v];
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < columns; j++) BLEND(c, first + i * c->stride_m + j * c->stride_n, copy[i].each[j]);
    }
}

INLINE void micro_kernel(const Output* c, Position corner, const Strip* a, __global const Vector* panel, int depth) {
    Sums sums;
    EACH(i, MICRO_M) EACH(v, MICRO_VECTORS) sums.at[i][v] = 0.0f;
    UNROLL_BY(UNROLL) for (long k = 0; k < depth; k++) {
        // Left to the compiler to contract: `fma` is emulated on CPUs that lack it, and `mad` is not fused on PoCL.
        EACH(i, MICRO_M) EACH(v, MICRO_VECTORS) {
            sums.at[i][v] += a->row[i][k * (PACK_A ? MICRO_M : 1)] * panel[k * MICRO_VECTORS + v];
        }
    }
    store(c, &sums, corner);
}
