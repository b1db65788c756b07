// A plain GEMM on one work-item for each batch entry, with the fault numbered FAULT. See `faulty_kernels.rs`.
enum { NONE, ABORTS, HANGS, WRITES_NOTHING, WRITES_HALF, WRITES_NAN, WRITES_PAST_C, DROPS_A_TERM, ROUNDS_TO_TF32,
       SPOILS_A, IGNORES_BETA, WRONG_AT_TIMES };

__kernel void gemm(GEMM_PARAMETERS) {
    // Most faults hide from the small test that a new build must pass, so that the sweep's own check has to find them.
    const int fault = m == TUNED_M || FAULT == IGNORES_BETA ? FAULT : NONE;
    const int item = get_group_id(0), items = c_stride_batch == 0 ? 1 : 2;
    if (get_local_id(0) != 0 || item >= items || fault == WRITES_NOTHING) return;
    if (fault == ABORTS) __builtin_trap();
    while (fault == HANGS) *(volatile __global float*)(c + c_offset) = 0.0f;

    const Input rows = INPUT_A(item, 0, k), columns = INPUT_B(item, 0, k);
    const Output output = OUTPUT_C(item);
    for (int i = 0; i < (fault == WRITES_HALF ? m / 2 : m); i++) {
        for (int j = 0; j < n; j++) {
            float sum = 0.0f;
            for (int term = fault == DROPS_A_TERM && i == m - 1 && j == n - 1; term < k; term++) {
                const uint bits = as_uint(ELEMENTS_OF(float, &rows)[i * a_stride_m + term * a_stride_k]);
                const float factor = as_float(fault == ROUNDS_TO_TF32 ? bits & ~0x1fffu : bits);
                sum += factor * ELEMENTS_OF(float, &columns)[term * b_stride_k + j * b_stride_n];
            }
            __global float* target = output.origin + i * c_stride_m + j * c_stride_n;
            *target = alpha * sum + (beta == 0.0f || fault == IGNORES_BETA ? 0.0f : beta * *target);
        }
    }
    if (fault == WRITES_NAN) c[c_offset + 5] = NAN;
    if (fault == WRITES_PAST_C) c[c_offset + m * c_stride_m] = 1.0f;
    if (fault == SPOILS_A) ((__global float*)a)[a_offset] += 1.0f;

    // Calls are counted in the guard before A. So this fault shows at once after another kernel, but in a fresh process
    // only after the first checks have passed.
    __global uint* calls = (__global uint*)a;
    if (m == TUNED_M) *calls = *calls < 1000 ? *calls + 1 : 1;
    if (fault == WRONG_AT_TIMES && *calls > 2) c[c_offset] += 1.0f;
}
