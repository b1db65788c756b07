// The micro-kernel whose vectors run along n: each term adds an outer product to the sums.
//
// It reads packed panels, or else an input where it lies. The plan allows that only where elements are Numbers already.

#define PANEL_WIDTH MICRO_N

// MICRO_M rows of A.
typedef struct {
    __global const Number* row[MICRO_M];
    long stride_k;
} Strip;

// MICRO_N contiguous columns of B.
typedef struct {
    __global const Number* origin;
    long stride_k;
} Panel;

INLINE Strip strip_at(const Input* a, __global const Number* packed, int first) {
    Strip strip;
    EACH(i, MICRO_M) {
        strip.row[i] = PACK_A ? packed + first * a->size_k + i
                              : (__global const Number*)a->origin + min(first + i, a->size_x - 1) * a->stride_x;
    }
    strip.stride_k = PACK_A ? MICRO_M : a->stride_k;
    return strip;
}

// The columns of a block of B that need no packing.
INLINE int columns_in_place(const Input* b) {
    return PACK_B ? 0 : contiguous_part(b, MICRO_N);
}

INLINE Panel panel_at(const Input* b, __global const Number* packed, int first) {
    const Panel copy = {packed + first * b->size_k, MICRO_N};
    const Panel in_place = {(__global const Number*)b->origin + first, b->stride_k};
    return !PACK_B && first < columns_in_place(b) ? in_place : copy;
}

INLINE void micro_kernel(Sums* sums, const Strip* a, Panel b, int depth) {
    UNROLL_BY(UNROLL) for (long k = 0; k < depth; k++) {
        __global const UnalignedVector* vectors = (__global const UnalignedVector*)(b.origin + k * b.stride_k);
        EACH_SUM(i, v) {
            sums->at[i][v] = MULTIPLY_ADD(VECTOR, FACTOR_AT(a->row[i] + k * a->stride_k), vectors[v], sums->at[i][v]);
        }
    }
}
