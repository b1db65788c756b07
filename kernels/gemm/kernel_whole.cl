// The entry point with no split of k: one work-group for each tile, in a one-dimensional launch.

KERNEL_OF(THREADS)
void gemm(GEMM_PARAMETERS) {
    DECLARE_SHARED(shared);
    const Tile tile = tile_at(get_group_id(0), m, n);
    const Input input_a = INPUT_A(tile.item, 0, k), input_b = INPUT_B(tile.item, 0, k);
    const Output output = OUTPUT_C(tile.item);
    Sums sums;
    sum_tile(&sums, &input_a, &input_b, tile.corner, shared);
    store(&output, &sums, tile.corner, (__local char*)shared);
}
