// A launch before an implicit GEMM whose loader cannot copy single elements. It converts NCHW to a blocked layout, with
// each pixel's channels together in blocks of 16 bytes: [image][channel][pixel] becomes [image][block][pixel][channel].
// The last block is padded with zeros. A group counts as an image, and so does a filter. So does each pixel of NHWC,
// whose channels are then only padded.

#define BLOCK_WIDTH B_WIDTH
typedef ELEMENTS(B_TYPE, BLOCK_WIDTH) Block;

// One tensor, which has `count` blocks in all.
#define TENSOR_PARAMETERS(name) \
    __global const B_Element* restrict name, long name##_offset, long name##_copy, long name##_pixels, uint name##_count

INLINE void copy_block(__global const B_Element* tensor, __global Block* copy, uint number, Divisor pixels,
                       Divisor blocks, uint channels) {
    const uint plane = quotient(number, pixels), pixel = number - plane * pixels.value;
    const uint image = quotient(plane, blocks), first = (plane - image * blocks.value) * BLOCK_WIDTH;
    __global const B_Element* source = tensor + (image * channels + first) * pixels.value + pixel;
    union { Block all; B_Element each[BLOCK_WIDTH]; } block;
    EACH(e, BLOCK_WIDTH) block.each[e] = first + e < channels ? source[e * pixels.value] : 0;
    copy[number] = block.all;
}

// The copies' places in scratch are counted in blocks.
__kernel void make_blocks(TENSOR_PARAMETERS(w), TENSOR_PARAMETERS(x), __global Block* restrict scratch, long blocks,
                          uint channels) {
    const uint number = get_global_id(0);
    if (number < x_count) {
        copy_block(x + x_offset, scratch + x_copy, number, divisor(x_pixels), divisor(blocks), channels);
    } else if (number - x_count < w_count) {
        copy_block(w + w_offset, scratch + w_copy, number - x_count, divisor(w_pixels), divisor(blocks), channels);
    }
}
