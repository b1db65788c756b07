// The entry point. As many work-groups start as the device holds, and they take the jobs in turn.

#define EACH_JOB(number) \
    UNROLL_BY(1) for (uint number = get_group_id(0); number < whole + cut * pieces; number += get_num_groups(0))

KERNEL_OF(THREADS)
void gemm(GEMM_PARAMETERS, SPLIT_PARAMETERS MEET_PARAMETERS, __global Map* scratch, long first_map, uint items) {
    LOCAL_ARRAY(Shared, shared, 1, 8 * LINE);
    __global Map* maps = scratch + first_map + get_group_id(0) * MAPS;
    const uint own_warp = warp();
    Cursor cursor = {0, 0};

    // Each of the first warps writes one map, and the feeding warp sets up the ring.
    if (own_warp < 2) {
        const Input input_a = INPUT_A(0, 0, k), input_b = INPUT_B(0, 0, k);
        const Tensor tensor = own_warp == 0 ? input_tensor(&input_a, items, a_stride_item, A_ALONG_K, A_LINES)
                                            : input_tensor(&input_b, items, b_stride_item, B_ALONG_K, B_LINES);
        WRITE_MAP(&maps[own_warp], &shared->drafts[own_warp], INPUT_TYPE, LINE, &tensor);
    } else if (own_warp < MAPS) {
        const Output output = OUTPUT_C(0);
        const Tensor tensor = output_tensor(&output, items, c_stride_item);
        WRITE_MAP(&maps[own_warp], &shared->drafts[own_warp], RESULT_TYPE, RESULT_LINE, &tensor);
    } else if (member() == TEAM) {
        init_ring(shared);
    }
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);

    if (own_warp == TEAM / WARP) {
        if (lane() == 0) EACH_JOB(number) {
            const Job job = job_at(number, k, whole, cut, depth);
            feed(shared, &cursor, maps, job, tile_at(job.tile, m, n), items);
        }
        return;
    }

    uint posted = 0;
    EACH_JOB(number) {
        const Job job = job_at(number, k, whole, cut, depth);
        const Tile tile = tile_at(job.tile, m, n);
        const Output output = OUTPUT_C(tile.item);
        Sums sums;
        clear(&sums);
        accumulate(&sums, shared, &cursor, job.terms, A_PLACE(own_warp / 4 * BLOCKS * 64, 0));
        if (!COMPLETE(job, &sums, &shared->is_last)) continue;
        if (POSTS && IS_ZERO(beta)) post(shared, &maps[2], &output, &sums, tile, own_warp, &posted);
        else store(&output, &sums, tile.corner, shared->outboxes[0][0]);
    }
    // Local memory must outlast the engine's reads of it.
    if (POSTS) AWAIT_STORES(0);
}
