// The start: one work-item for each element of C. Every multiply-add reads two numbers from global memory.
//
// @name naive
// @knob SIDE 16 8
// @work_group SIDE, SIDE
// @grid ceil(n / SIDE), ceil(m / SIDE)

__kernel void gemm(int m, int n, int k, int batch, float alpha, float beta,
                   __global const float* a, long a_offset, long a_entry, long a_row, long a_column,
                   __global const float* b, long b_offset, long b_entry, long b_row, long b_column,
                   __global float* c, long c_offset, long c_entry, long c_row, long c_column) {
    const int j = get_global_id(0), i = get_global_id(1);
    if (i >= m || j >= n) return;
    a += a_offset + i * a_row;
    b += b_offset + j * b_column;
    c += c_offset + i * c_row + j * c_column;

    float sum = 0;
    for (int p = 0; p < k; p++) sum += a[p * a_column] * b[p * b_row];
    *c = beta == 0 ? alpha * sum : alpha * sum + beta * *c;
}
