// Direct convolution. A work-item has ROWS x COLUMNS outputs in one layer of each of FILTERS filters. Work-items follow
// the memory order of y. `filters` and `channels` are those of a group.

// The place of an element in a tensor of NCHW, or of NHWC if CHANNELS_LAST.
fn place_of(image: i32, channel: i32, all_channels: i32, pixel: i32, pixels: i32) -> i32 {
    if CHANNELS_LAST != 0 { return (image * pixels + pixel) * all_channels + channel; }
    return (image * all_channels + channel) * pixels + pixel;
}

fn sum_at(image: i32, own_filter: i32, layer: i32, row: i32, column: i32) -> Number {
    const taps = FILTER_D * FILTER_H * FILTER_W;
    var sum = 0.0;
    for (var channel = 0; channel < channels; channel++) {
        let x_channel = own_filter / filters * channels + channel;
        for (var tap = 0; tap < taps; tap++) {
            let l = layer * STRIDE_D + tap / (FILTER_H * FILTER_W) * DILATION_D - pad_front;
            let i = row * STRIDE_H + tap / FILTER_W % FILTER_H * DILATION_H - pad_top;
            let j = column * STRIDE_W + tap % FILTER_W * DILATION_W - pad_left;
            var pixel = 0.0;
            if l >= 0 && l < depth && i >= 0 && i < height && j >= 0 && j < width {
                let within = (l * height + i) * width + j;
                let place = place_of(image, x_channel, groups * channels, within, depth * height * width);
                pixel = read_x(x_offset + place);
            }
            sum += read_w(w_offset + place_of(own_filter, channel, channels, tap, taps)) * pixel;
        }
    }
    return sum;
}

fn run(group: i32, thread: i32) {
    const pixel_blocks = y_depth * row_blocks * column_blocks;
    const channel_blocks = groups * filter_blocks;
    let block = group * GROUP_SIZE + thread;
    let image = block / pixel_blocks / channel_blocks;
    if image >= batch { return; }
    let pixel_block = select(block, block / channel_blocks, CHANNELS_LAST != 0) % pixel_blocks;
    let channel_block = select(block / pixel_blocks, block, CHANNELS_LAST != 0) % channel_blocks;
    let layer = pixel_block / column_blocks / row_blocks;
    for (var output = 0; output < FILTERS * ROWS * COLUMNS; output++) {
        let column = pixel_block % column_blocks * COLUMNS + output % COLUMNS;
        let row = pixel_block / column_blocks % row_blocks * ROWS + output / COLUMNS % ROWS;
        let within = channel_block % filter_blocks * FILTERS + output / COLUMNS / ROWS;
        if within >= filters || row >= y_height || column >= y_width { continue; }
        let own_filter = channel_block / filter_blocks * filters + within;
        let pixel = (layer * y_height + row) * y_width + column;
        let place = place_of(image, own_filter, groups * filters, pixel, y_depth * y_height * y_width);
        var bias = 0.0;
        var residual = 0.0;
        if BIAS_GIVEN != 0 { bias = read_bias(bias_offset + own_filter); }
        if RESIDUAL_GIVEN != 0 { residual = read_residual(residual_offset + place); }
        write_y(y_offset + place, activation(sum_at(image, own_filter, layer, row, column), bias, residual));
    }
}
