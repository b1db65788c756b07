// Copies a block of an input into panels that the micro-kernel reads front to back.
//
// A panel is [k][x] for `width` values of x. The last panel repeats the block's last x, and those copies feed sums that
// are never stored. Any strides work.

typedef FLOATS(VECTOR) Vector;
typedef Vector UnalignedVector __attribute__((aligned(4)));

// A window on an input, cut to its edges.
INLINE Input block_of(const Input* input, int x, int size_x, int k, int size_k) {
    const Input block = {
        input->origin + x * input->stride_x + k * input->stride_k,
        input->stride_x, input->stride_k,
        min(size_x, input->size_x - x), min(size_k, input->size_k - k),
    };
    return block;
}

INLINE void gather_panel(__global float* panel, const Input* block, int first, int width) {
    __global const float* source = block->origin + first * block->stride_x;
    const int last = block->size_x - first - 1;
    for (long k = 0; k < block->size_k; k++) {
        EACH(x, width) panel[k * width + x] = source[min(x, last) * block->stride_x + k * block->stride_k];
    }
}

INLINE void copy_row(__global float* target, __global const float* source, int width) {
    EACH(v, width / VECTOR) ((__global UnalignedVector*)target)[v] = ((__global const UnalignedVector*)source)[v];
    EACH(x, width % VECTOR) target[width - 1 - x] = source[width - 1 - x];
}

// Afterwards `block` refers to the copy, where the panel that starts at x is at `origin + x * stride_x`.
INLINE void pack(Input* block, __global float* panels, int width) {
    // Where x is contiguous, whole panels are filled side by side, so that the source is read in its own order.
    const int copied = block->stride_x == 1 ? block->size_x / width * width : 0;
    for (long k = 0; k < block->size_k; k++) {
        for (long x = 0; x < copied; x += width) {
            copy_row(panels + x * block->size_k + k * width, block->origin + k * block->stride_k + x, width);
        }
    }
    for (long x = copied; x < block->size_x; x += width) gather_panel(panels + x * block->size_k, block, x, width);
    block->origin = panels;
    block->stride_x = block->size_k;
    block->stride_k = width;
}
