// The second launch of a split of k. Every task has had a slice of its own, and has left its sums there. A work-item
// adds up the pieces of one rectangle of C, in order.

KERNEL_OF(1)
void gather(GEMM_PARAMETERS, TASK_PARAMETERS) {
    const int first = get_group_id(0) * pieces;
    const Task task = task_at(first, m, n, task_m, task_n, task_k, pieces);
    const Output output = OUTPUT_C(task.item);
    for (int i = 0; i < min(task_m, m - task.corner.m); i += MICRO_M) {
        for (int j = 0; j < min(task_n, n - task.corner.n); j += MICRO_N) {
            const Position at = {task.corner.m + i, task.corner.n + j};
            Sums sums;
            EACH_SUM(row, v) sums.at[row][v] = 0;
            for (long piece = first; piece < first + pieces; piece++) {
                __global const Sums* carry = carried(scratch + piece * slice, task_n, i, j);
                EACH_SUM(row, v) sums.at[row][v] += carry->at[row][v];
            }
            store(&output, &sums, at);
        }
    }
}
