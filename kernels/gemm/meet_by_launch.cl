// Pieces meet in a second launch, with a work-group for each tile that was cut. This needs no fence and no atomic.
// It is for a family that stores with no local memory.
#define MEET_PARAMETERS
#define MEET(sums, first, piece, is_last) (save_sums(slot_at(partials, (first) + (piece)), sums), false)

KERNEL_OF(THREADS)
void gather(GEMM_PARAMETERS, SPLIT_PARAMETERS) {
    const Tile tile = tile_at(whole + get_group_id(0), m, n);
    const Output output = OUTPUT_C(tile.item);
    Sums sums;
    gather_sums(&sums, slot_at(partials, get_group_id(0) * pieces), pieces, 1);
    store(&output, &sums, tile.corner, 0);
}
