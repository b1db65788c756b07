// Step 1: a work-group copies tiles of A and B to local memory, and reads each number SIDE times from there.
//
// @name local
// @knob SIDE 16 8
// @work_group SIDE, SIDE
// @grid ceil(n / SIDE), ceil(m / SIDE)

__kernel void gemm(int m, int n, int k, int batch, float alpha, float beta,
                   __global const float* a, long a_offset, long a_entry, long a_row, long a_column,
                   __global const float* b, long b_offset, long b_entry, long b_row, long b_column,
                   __global float* c, long c_offset, long c_entry, long c_row, long c_column) {
    __local float a_tile[SIDE][SIDE], b_tile[SIDE][SIDE];
    const int x = get_local_id(0), y = get_local_id(1), j = get_global_id(0), i = get_global_id(1);

    float sum = 0;
    for (int first = 0; first < k; first += SIDE) {
        // Past an edge the tiles hold zeros. No work-item may return early, since all must reach the barriers.
        a_tile[y][x] = i < m && first + x < k ? a[a_offset + i * a_row + (first + x) * a_column] : 0;
        b_tile[y][x] = j < n && first + y < k ? b[b_offset + (first + y) * b_row + j * b_column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
        for (int p = 0; p < SIDE; p++) sum += a_tile[y][p] * b_tile[p][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    if (i >= m || j >= n) return;
    c += c_offset + i * c_row + j * c_column;
    *c = beta == 0 ? alpha * sum : alpha * sum + beta * *c;
}
