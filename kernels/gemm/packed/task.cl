// A task is task_m x task_n of one item of C, and task_k of its terms. Tasks that differ only in their terms are
// neighbours, and there are `pieces` of them.
//
// Each work-item is a work-group of its own, with a slice of `scratch`. Between blocks of k, a task's sums wait at the
// start of that slice. So C is written once, and its type never rounds a partial sum.
//
// The plan makes task_m and block_m multiples of MICRO_M, and task_n a multiple of MICRO_N.
#define TASK_PARAMETERS \
    int tasks, int task_m, int task_n, int task_k, int pieces, int block_m, int block_k, \
    __global Number* restrict scratch, int slice, int carry_size

typedef struct {
    int item, first_k;
    Position corner;
} Task;

INLINE Task task_at(int number, int m, int n, int task_m, int task_n, int task_k, int pieces) {
    const int down = (m - 1) / task_m + 1, across = (n - 1) / task_n + 1, place = number / pieces;
    const Task task = {
        place / across / down, number % pieces * task_k, {place / across % down * task_m, place % across * task_n},
    };
    return task;
}

// Where the sums wait whose corner is (i, j) within the task.
INLINE __global Sums* carried(__global Number* slice, int task_n, int i, int j) {
    return (__global Sums*)slice + i / MICRO_M * (task_n / MICRO_N) + j / MICRO_N;
}
