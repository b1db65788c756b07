// Copies a block of an input into panels of Numbers, which the micro-kernel reads front to back.
//
// A panel is [k][x] for `width` values of x. The last panel repeats the block's last x, and those copies feed sums that
// are never stored. Any strides work.

typedef NUMBERS(VECTOR) Vector;
typedef Vector UnalignedVector __attribute__((aligned(1)));
typedef ELEMENTS(VECTOR) UnalignedElements __attribute__((aligned(1)));

// A window on an input, cut to its edges.
INLINE Input block_of(const Input* input, int x, int size_x, int k, int size_k) {
    const Input block = {
        input->origin + x * input->stride_x + k * input->stride_k,
        input->stride_x, input->stride_k,
        min(size_x, input->size_x - x), min(size_k, input->size_k - k),
    };
    return block;
}

INLINE void gather_panel(__global Number* panel, const Input* block, int first, int width, bool conjugated) {
    __global const Element* source = block->origin + first * block->stride_x;
    const int last = block->size_x - first - 1;
    for (long k = 0; k < block->size_k; k++) {
        EACH(x, width) {
            panel[k * width + x] = READ(1, conjugated, source[min(x, last) * block->stride_x + k * block->stride_k]);
        }
    }
}

INLINE void copy_row(__global Number* target, __global const Element* source, int width, bool conjugated) {
    __global const UnalignedElements* runs = (__global const UnalignedElements*)source;
    EACH(v, width / VECTOR) ((__global UnalignedVector*)target)[v] = READ(VECTOR, conjugated, runs[v]);
    EACH(x, width % VECTOR) target[width - 1 - x] = READ(1, conjugated, source[width - 1 - x]);
}

// How much of a block's x lies in whole panels whose rows are contiguous.
INLINE int contiguous_part(const Input* block, int width) {
    return block->stride_x == 1 ? block->size_x / width * width : 0;
}

// Packs from `first` on, which is 0 or the end of the contiguous part. The panel that starts at x goes to
// `panels + x * size_k`.
INLINE void pack(__global Number* panels, const Input* block, int first, int width, bool conjugated) {
    // Contiguous panels are filled side by side, so that the source is read in its own order.
    const int copied = contiguous_part(block, width);
    for (long k = 0; k < block->size_k; k++) {
        __global const Element* row = block->origin + k * block->stride_k;
        for (long x = first; x < copied; x += width) {
            copy_row(panels + x * block->size_k + k * width, row + x, width, conjugated);
        }
    }
    for (long x = copied; x < block->size_x; x += width) {
        gather_panel(panels + x * block->size_k, block, x, width, conjugated);
    }
}
