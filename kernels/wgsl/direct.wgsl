// Direct convolution. A work-item has ROWS x COLUMNS outputs of each of FILTERS filters. Work-items count
// images, then groups, a group's filters, rows and columns. `filters` and `channels` are those of a group.

fn sum_at(image_and_group: i32, own_filter: i32, row: i32, column: i32) -> Number {
    var sum = 0.0;
    for (var channel = 0; channel < channels; channel++) {
        let plane = x_offset + (image_and_group * channels + channel) * height * width;
        let taps = w_offset + (own_filter * channels + channel) * FILTER_H * FILTER_W;
        for (var tap = 0; tap < FILTER_H * FILTER_W; tap++) {
            let i = row * STRIDE_H + tap / FILTER_W * DILATION_H - pad_top;
            let j = column * STRIDE_W + tap % FILTER_W * DILATION_W - pad_left;
            var pixel = 0.0;
            if i >= 0 && i < height && j >= 0 && j < width { pixel = read_x(plane + i * width + j); }
            sum += read_w(taps + tap) * pixel;
        }
    }
    return sum;
}

fn run(group: i32, thread: i32) {
    let block = group * GROUP_SIZE + thread;
    let image_and_group = block / column_blocks / row_blocks / filter_blocks;
    if image_and_group / groups >= batch { return; }
    for (var output = 0; output < FILTERS * ROWS * COLUMNS; output++) {
        let column = block % column_blocks * COLUMNS + output % COLUMNS;
        let row = block / column_blocks % row_blocks * ROWS + output / COLUMNS % ROWS;
        let within = block / column_blocks / row_blocks % filter_blocks * FILTERS + output / COLUMNS / ROWS;
        if within >= filters || row >= y_height || column >= y_width { continue; }
        let own_filter = image_and_group % groups * filters + within;
        let place = ((image_and_group * filters + within) * y_height + row) * y_width + column;
        var bias = 0.0;
        var residual = 0.0;
        if BIAS_GIVEN != 0 { bias = read_bias(bias_offset + own_filter); }
        if RESIDUAL_GIVEN != 0 { residual = read_residual(residual_offset + place); }
        write_y(y_offset + place, activation(sum_at(image_and_group, own_filter, row, column), bias, residual));
    }
}
