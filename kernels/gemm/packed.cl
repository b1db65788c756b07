// The packed family's entry point, for CPU devices. Blocks of A pass over a block of B, which stays in the cache
// meanwhile.

// One block of k on its way through a task.
typedef struct {
    __global Number *carry, *a_panels, *b_panels;
    int task_n;
    bool is_first, is_last;
} Pass;

// Each panel of B meets all the strips of A before the next panel is touched. `top` is A's first row within the task.
INLINE void multiply_blocks(const Output* c, Position corner, int top, const Input* a, const Input* b,
                            const Pass* pass) {
    for (int j = 0; j < b->size_x; j += MICRO_N) {
        const Panel panel = panel_at(b, pass->b_panels, j);
        for (int i = 0; i < a->size_x; i += MICRO_M) {
            const Position at = {corner.m + top + i, corner.n + j};
            const Strip strip = strip_at(a, pass->a_panels, i);
            __global Sums* carry = carried(pass->carry, pass->task_n, top + i, j);
            Sums sums;
            EACH_SUM(row, v) sums.at[row][v] = 0;
            micro_kernel(&sums, &strip, panel, b->size_k);
            if (!pass->is_first) EACH_SUM(row, v) sums.at[row][v] += carry->at[row][v];
            if (pass->is_last) store(c, &sums, at);
            else EACH_SUM(row, v) carry->at[row][v] = sums.at[row][v];
        }
    }
}

KERNEL_OF(1)
void gemm(GEMM_PARAMETERS, TASK_PARAMETERS) {
    __global Number* own = scratch + (long)get_group_id(0) * slice;
    for (long number = get_group_id(0); number < tasks; number += get_num_groups(0)) {
        const Task task = task_at(number, m, n, task_m, task_n, task_k, pieces);
        const int depth = min(task_k, k - task.first_k), rows = min(task_m, m - task.corner.m);
        const Input input_a = INPUT_A(task.item, task.first_k, depth);
        const Input input_b = INPUT_B(task.item, task.first_k, depth);
        const Output output = OUTPUT_C(task.item);
        // With no terms there is still one pass, which scales C.
        for (int term = 0; term < max(depth, 1); term += block_k) {
            const Pass pass = {
                own, own + carry_size + task_n * block_k, own + carry_size,
                task_n, term == 0, pieces == 1 && term + block_k >= depth,
            };
            const Input b_block = pack_b(pass.b_panels, &input_b, task.corner.n, task_n, term, block_k);
            for (int top = 0; top < rows; top += block_m) {
                const Input a_block = block_of(&input_a, task.corner.m + top, min(block_m, rows - top), term, block_k);
                if (PACK_A) pack(pass.a_panels, &a_block, 0, MICRO_M, A_CONJUGATED);
                multiply_blocks(&output, task.corner, top, &a_block, &b_block, &pass);
            }
        }
    }
}
