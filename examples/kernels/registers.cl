// Step 2: each work-item keeps OWN x OWN accumulators in registers, so a number from local memory is used OWN times.
//
// @name registers
// @knob SIDE 8 16
// @knob OWN 4 2 8
// @knob DEPTH 16 8 32
// @require 2 * SIDE * OWN * DEPTH * element_size <= local_memory
// @work_group SIDE, SIDE
// @grid ceil(n / (SIDE * OWN)), ceil(m / (SIDE * OWN))

#define TILE (SIDE * OWN)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

__kernel void gemm(int m, int n, int k, int batch, float alpha, float beta,
                   __global const float* a, long a_offset, long a_entry, long a_row, long a_column,
                   __global const float* b, long b_offset, long b_entry, long b_row, long b_column,
                   __global float* c, long c_offset, long c_entry, long c_row, long c_column) {
    __local float a_tile[DEPTH][TILE], b_tile[DEPTH][TILE];
    const int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;

    float sums[OWN][OWN] = {{0}};
    for (int first = 0; first < k; first += DEPTH) {
        for (int at = y * SIDE + x; at < DEPTH * TILE; at += SIDE * SIDE) {
            const int i = top + at / DEPTH, p = first + at % DEPTH, q = first + at / TILE, j = left + at % TILE;
            a_tile[at % DEPTH][at / DEPTH] = i < m && p < k ? a[a_offset + i * a_row + p * a_column] : 0;
            b_tile[at / TILE][at % TILE] = q < k && j < n ? b[b_offset + q * b_row + j * b_column] : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(p, DEPTH) EACH(r, OWN) EACH(s, OWN) sums[r][s] += a_tile[p][y * OWN + r] * b_tile[p][x * OWN + s];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    EACH(r, OWN) EACH(s, OWN) {
        const int i = top + y * OWN + r, j = left + x * OWN + s;
        if (i >= m || j >= n) continue;
        __global float* target = c + c_offset + i * c_row + j * c_column;
        *target = beta == 0 ? alpha * sums[r][s] : alpha * sums[r][s] + beta * *target;
    }
}
