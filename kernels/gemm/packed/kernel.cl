// The packed family's entry point, for CPU devices. Each work-item is a work-group of its own, and owns task_m x task_n
// of C and a slice of `scratch`. Blocks of A pass over a packed block of B, which stays in the cache meanwhile.
//
// The plan makes task_m and block_m multiples of MICRO_M, and task_n and block_n multiples of MICRO_N.

// Each panel of B meets all the strips of A before the next panel is touched.
INLINE void multiply_blocks(const Output* c, Position corner, const Input* a, const Input* b) {
    for (int j = 0; j < b->size_x; j += MICRO_N) {
        __global const Vector* panel = (__global const Vector*)(b->origin + j * b->stride_x);
        for (int i = 0; i < a->size_x; i += MICRO_M) {
            const Position at = {corner.m + i, corner.n + j};
            const Strip strip = strip_of(a, i);
            micro_kernel(c, at, &strip, panel, b->size_k);
        }
    }
}

__kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void gemm(GEMM_PARAMETERS, int task_m, int task_n, int block_m, int block_n, int block_k,
          __global float* restrict scratch, int slice) {
    const Input input_a = INPUT_A, input_b = INPUT_B;
    Output output = OUTPUT_C;
    const int task = get_group_id(0), tasks_n = (n - 1) / task_n + 1;
    const Position start = {task / tasks_n * task_m, task % tasks_n * task_n};
    const Position end = {start.m + min(task_m, m - start.m), start.n + min(task_n, n - start.n)};
    __global float* b_panels = scratch + (long)task * slice;
    __global float* a_panels = b_panels + block_n * block_k;

    // With no terms there is still one pass, which scales C.
    for (int k = 0; k < max(input_a.size_k, 1); k += block_k) {
        for (int j = start.n; j < end.n; j += block_n) {
            Input b_block = block_of(&input_b, j, min(block_n, end.n - j), k, block_k);
            pack(&b_block, b_panels, MICRO_N);
            for (int i = start.m; i < end.m; i += block_m) {
                Input a_block = block_of(&input_a, i, min(block_m, end.m - i), k, block_k);
                const Position corner = {i, j};
                if (PACK_A) pack(&a_block, a_panels, MICRO_M);
                else if (a_block.stride_k != 1) pack(&a_block, a_panels, 1);
                multiply_blocks(&output, corner, &a_block, &b_block);
            }
        }
        output.beta = 1.0f;
    }
}
