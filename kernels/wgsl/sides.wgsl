// The store finishes a result with a bias and a residual. Each that is GIVEN may vary DOWN the rows of C and ACROSS its
// columns.

fn finished(result: Number, item: i32, row: i32, column: i32) -> Number {
    var bias = 0.0;
    var residual = 0.0;
    if BIAS_GIVEN != 0 {
        let across = BIAS_ACROSS * (column * bias_stride_n + gap(column));
        bias = read_bias(bias_offset + item * bias_stride_item + BIAS_DOWN * row * bias_stride_m + across);
    }
    if RESIDUAL_GIVEN != 0 {
        let start = residual_offset + item * residual_stride_item + RESIDUAL_DOWN * row * residual_stride_m;
        residual = read_residual(start + RESIDUAL_ACROSS * (column * residual_stride_n + gap(column)));
    }
    return finish(result, bias, residual);
}
