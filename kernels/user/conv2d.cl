// A convolution for gemm-tune: y = epilogue(x correlated with w), with zeros in the padding.
// Try it with `gemm-tune kernel check FILE`. The comment lines that start with @ are its header.
//
// @name NAME
// @operation conv2d
//
// What it takes. ELEMENT is the operands' type: float, double, half for f16, or ushort for bf16. REAL is float, or
// double for f64. Tensors have no gaps. In the layout nchw, x is [batch][channels][height][width], w is
// [filters][channels / groups][filter_height][filter_width], and y is [batch][filters][out_height][out_width]. In nhwc,
// the second axis of each comes last. Each tensor starts at a multiple of the alignment.
// @types f32 f64
// @layouts nchw
// @supports epilogues
// @alignment 1
//
// Each knob becomes a macro, and a sweep tries its values. The first is the default.
// @knob THREADS 64 32 128 256
//
// Constraints, such as `@require filter_height == 3` or `@multiple channels, 4`. An expression can name the knobs, the
// kernel's int parameters, element_size, local_memory, max_work_group and compute_units. Its / does not round.
// @require THREADS <= max_work_group
//
// The work-items in a work-group along up to three axes, and the work-groups along each.
// @work_group THREADS
// @grid ceil(out_height * out_width / THREADS), filters, batch

// The parameters are fixed, but only a kernel that supports epilogues has those of the bias and the residual. A tensor
// starts at its offset. Read and write nothing outside the tensors.
__kernel void conv2d(int batch, int channels, int filters, int groups, int height, int width, int filter_height,
                     int filter_width, int out_height, int out_width, int stride_h, int stride_w, int dilation_h,
                     int dilation_w, int pad_top, int pad_left,
                     __global const ELEMENT* x, long x_offset, __global const ELEMENT* w, long w_offset,
                     __global ELEMENT* y, long y_offset,
                     __global const ELEMENT* bias, long bias_offset, long bias_step,
                     __global const ELEMENT* residual, long residual_offset, long residual_step) {
    const int pixel = get_global_id(0), filter = get_global_id(1), image = get_global_id(2);
    if (pixel >= out_height * out_width) return;
    const int top = pixel / out_width * stride_h - pad_top, left = pixel % out_width * stride_w - pad_left;

    // A filter sees only the channels of its own group.
    const int depth = channels / groups, first = filter / (filters / groups) * depth;
    x += x_offset + (image * channels + first) * height * width;
    w += w_offset + filter * depth * filter_height * filter_width;

    REAL sum = 0;
    for (int channel = 0; channel < depth; channel++) {
        for (int r = 0; r < filter_height; r++) {
            for (int s = 0; s < filter_width; s++) {
                const int row = top + r * dilation_h, column = left + s * dilation_w;
                if (row < 0 || row >= height || column < 0 || column >= width) continue;
                sum += x[(channel * height + row) * width + column] *
                       w[(channel * filter_height + r) * filter_width + s];
            }
        }
    }

    // gemm-tune defines `epilogue` for each problem. An input that the problem lacks has a step of 0, and is ignored.
    const int at = (image * filters + filter) * out_height * out_width + pixel;
    y[y_offset + at] =
        epilogue(sum, bias[bias_offset + filter * bias_step], residual[residual_offset + at * residual_step]);
}
