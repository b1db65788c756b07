// A plain product on one work-item, with the fault numbered FAULT. See `faulty_kernels.rs`.
enum { NONE, ABORTS, HANGS, WRITES_NOTHING, WRITES_HALF, WRITES_NAN, WRITES_PAST_C, DROPS_A_TERM, ROUNDS_TO_TF32,
       SPOILS_A, IGNORES_BETA };

__kernel void gemm(GEMM_PARAMETERS) {
    // Most faults hide from the small test that a new build must pass, so that the sweep's own check has to find them.
    const int fault = m == TUNED_M || FAULT == IGNORES_BETA ? FAULT : NONE;
    if (get_global_id(0) != 0 || fault == WRITES_NOTHING) return;
    if (fault == ABORTS) __builtin_trap();
    while (fault == HANGS) *(volatile __global float*)(c + c_offset) = 0.0f;

    for (int i = 0; i < (fault == WRITES_HALF ? m / 2 : m); i++) {
        for (int j = 0; j < n; j++) {
            float sum = 0.0f;
            for (int k = fault == DROPS_A_TERM && i == m - 1 && j == n - 1; k < k_end; k++) {
                const uint bits = as_uint(a[a_offset + i * a_stride_m + k * a_stride_k]);
                const float factor = as_float(fault == ROUNDS_TO_TF32 ? bits & ~0x1fffu : bits);
                sum += factor * b[b_offset + k * b_stride_k + j * b_stride_n];
            }
            __global float* target = c + c_offset + i * c_stride_m + j * c_stride_n;
            *target = alpha * sum + (beta == 0.0f || fault == IGNORES_BETA ? 0.0f : beta * *target);
        }
    }
    if (fault == WRITES_NAN) c[c_offset + 5] = NAN;
    if (fault == WRITES_PAST_C) c[c_offset + m * c_stride_m] = 1.0f;
    if (fault == SPOILS_A) ((__global float*)a)[a_offset] += 1.0f;
}
