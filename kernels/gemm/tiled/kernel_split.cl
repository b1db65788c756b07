// The entry point with a split of k. The whole tiles come first, so that the short pieces fill the gaps at the end.

__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void gemm(GEMM_PARAMETERS, SPLIT_PARAMETERS MEET_PARAMETERS) {
    DECLARE_SHARED(shared);
    __local uint is_last;
    const uint group = get_group_id(0);
    const bool is_whole = group < whole;
    // Neighbours take the same terms of different tiles, and so share their inputs in the cache.
    const uint number = is_whole ? group : whole + (group - whole) % cut, piece = is_whole ? 0 : (group - whole) / cut;
    const int first = piece * depth, terms = is_whole ? k : min(depth, k - first);
    const Tile tile = tile_at(number, m, n);
    const Input input_a = INPUT_A(tile.item, first, terms), input_b = INPUT_B(tile.item, first, terms);
    const Output output = OUTPUT_C(tile.item);
    Sums sums;
    sum_tile(&sums, &input_a, &input_b, tile.corner, shared);
    if (is_whole || MEET(&sums, (number - whole) * pieces, piece, &is_last)) store(&output, &sums, tile.corner);
}
