// The entry point with a split of k: one work-group for each job. The family defines DECLARE_SHARED and `sum_tile`.

KERNEL_OF(THREADS)
void gemm(GEMM_PARAMETERS, SPLIT_PARAMETERS MEET_PARAMETERS) {
    DECLARE_SHARED(shared);
    LOCAL uint is_last;
    const Job job = job_at(get_group_id(0), k, whole, cut, depth);
    const Tile tile = tile_at(job.tile, m, n);
    const Input input_a = INPUT_A(tile.item, job.first, job.terms), input_b = INPUT_B(tile.item, job.first, job.terms);
    const Output output = OUTPUT_C(tile.item);
    Sums sums;
    sum_tile(&sums, &input_a, &input_b, tile.corner, shared);
    if (COMPLETE(job, &sums, &is_last)) store(&output, &sums, tile.corner, (__local char*)shared);
}
