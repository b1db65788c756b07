// Step 3: each accumulator is a vector of WIDTH floats. The header admits only contiguous, aligned rows and whole
// tiles, so the kernel tests no edge and needs no column strides. Other problems keep their built-in kernels.
//
// @name vectors
// @alignment 4
// @knob SIDE 8 4 16
// @knob OWN 8 4 16
// @knob WIDTH 8 4 16
// @knob DEPTH 16 8 32
// @multiple m, SIDE * OWN
// @multiple n, SIDE * WIDTH
// @multiple k, DEPTH
// @require SIDE * (OWN + WIDTH) * DEPTH * element_size <= local_memory
// @work_group SIDE, SIDE
// @grid n / (SIDE * WIDTH), m / (SIDE * OWN)

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define JOIN(name, width) name##width
#define WIDE(name, width) JOIN(name, width)

typedef WIDE(float, WIDTH) Vector;

__kernel void gemm(int m, int n, int k, int batch, float alpha, float beta,
                   __global const float* a, long a_offset, long a_entry, long a_row, long a_column,
                   __global const float* b, long b_offset, long b_entry, long b_row, long b_column,
                   __global float* c, long c_offset, long c_entry, long c_row, long c_column) {
    __local float4 a_tile[SIDE * OWN][DEPTH / 4];
    __local Vector b_tile[DEPTH][SIDE];
    const int x = get_local_id(0), y = get_local_id(1);
    const long left = get_group_id(0) * SIDE * WIDTH, top = get_group_id(1) * SIDE * OWN;
    a += a_offset + top * a_row;
    b += b_offset + left;
    c += c_offset + top * c_row + left;

    Vector sums[OWN];
    EACH(r, OWN) sums[r] = 0;
    for (int first = 0; first < k; first += DEPTH) {
        for (int at = y * SIDE + x; at < SIDE * OWN * DEPTH / 4; at += SIDE * SIDE) {
            const int i = at / (DEPTH / 4), p = at % (DEPTH / 4);
            a_tile[i][p] = ((__global const float4*)(a + i * a_row + first))[p];
        }
        for (int p = y; p < DEPTH; p += SIDE) b_tile[p][x] = WIDE(vload, WIDTH)(x, b + (first + p) * b_row);
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(p, DEPTH) EACH(r, OWN) sums[r] += ((__local float*)a_tile[r * SIDE + y])[p] * b_tile[p][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    EACH(r, OWN) {
        __global float* row = c + (r * SIDE + y) * c_row;
        const Vector kept = beta == 0 ? (Vector)0 : beta * WIDE(vload, WIDTH)(x, row);
        WIDE(vstore, WIDTH)(alpha * sums[r] + kept, x, row);
    }
}
