// Packs what needs it of a block of B, and returns the block.
INLINE Input pack_b(__global Number* panels, const Input* b, int x, int size_x, int k, int size_k) {
    const Input block = block_of(b, x, size_x, k, size_k);
    pack(panels, &block, columns_in_place(&block), PANEL_WIDTH, B_CONJUGATED);
    return block;
}
