// A GEMM for gemm-tune: C = epilogue(alpha * A * B + beta * C), where A is m x k, B is k x n and C is m x n.
// Try it with `gemm-tune kernel check FILE`. The comment lines that start with @ are its header.
//
// @name NAME
// @operation gemm
//
// What it takes. ELEMENT is the operands' type: float, double, half for f16, or ushort for bf16. REAL is float, or
// double for f64. In the layout nn, A and B are stored by rows, and a t means by columns.
// @types f32 f64
// @layouts nn nt tn tt
// @supports batches epilogues
//
// At an alignment of 1, it must honour every stride, even a negative one. At 2, 4 or 8, it gets only operands whose
// rows (or for a t, columns) are contiguous, and start and end at multiples of so many elements.
// @alignment 1
//
// Each knob becomes a macro, and a sweep tries its values. The first is the default.
// @knob ROWS 8 4 16
// @knob COLUMNS 16 8 32
//
// Constraints. A line such as `@multiple m, ROWS` would admit only whole tiles. An expression can name the knobs, m, n,
// k, batch, element_size, local_memory, max_work_group and compute_units. Its / does not round.
// @require ROWS * COLUMNS <= max_work_group
//
// The work-items in a work-group along up to three axes, and the work-groups along each.
// @work_group COLUMNS, ROWS
// @grid ceil(n / COLUMNS), ceil(m / ROWS), batch

// The parameters are fixed, but only a kernel that supports epilogues has those of the bias and the residual.
// Element (i, j) of batch entry e of A is a[a_offset + e * a_entry + i * a_row + j * a_column], and so for the others.
// Rows may be padded, so never derive a stride from a size. Read and write nothing outside the operands.
__kernel void gemm(int m, int n, int k, int batch, REAL alpha, REAL beta,
                   __global const ELEMENT* a, long a_offset, long a_entry, long a_row, long a_column,
                   __global const ELEMENT* b, long b_offset, long b_entry, long b_row, long b_column,
                   __global ELEMENT* c, long c_offset, long c_entry, long c_row, long c_column,
                   __global const ELEMENT* bias, long bias_offset, long bias_entry, long bias_row, long bias_column,
                   __global const ELEMENT* residual, long residual_offset, long residual_entry, long residual_row,
                   long residual_column) {
    const int j = get_global_id(0), i = get_global_id(1), e = get_global_id(2);
    if (i >= m || j >= n) return;
    a += a_offset + e * a_entry + i * a_row;
    b += b_offset + e * b_entry + j * b_column;
    c += c_offset + e * c_entry + i * c_row + j * c_column;

    REAL sum = 0;
    for (int p = 0; p < k; p++) sum += a[p * a_column] * b[p * b_row];

    // With a beta of 0, C may hold NaN, and must not be read.
    const REAL x = beta == 0 ? alpha * sum : alpha * sum + beta * *c;

    // gemm-tune defines `epilogue` for each problem. An input that the problem lacks can be read, and is ignored.
    *c = epilogue(x, bias[bias_offset + e * bias_entry + i * bias_row + j * bias_column],
                  residual[residual_offset + e * residual_entry + i * residual_row + j * residual_column]);
}
