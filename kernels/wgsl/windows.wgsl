// A convolution as a product whose B is never formed. A holds the filters, and the items are the groups. Columns count
// images, then the output's rows and its columns. Terms count channels, then the filter's rows and its columns.

fn element_of_b(item: i32, term: i32, window: i32) -> Number {
    let row = window % pixels / pixel_columns * stride_h + term % taps / tap_columns * dilation_h - pad_top;
    let column = window % pixel_columns * stride_w + term % tap_columns * dilation_w - pad_left;
    if row < 0 || row >= height || column < 0 || column >= width { return 0.0; }
    let image = b_offset + item * b_stride_item + window / pixels * image_stride;
    return read_b(image + (term / taps * height + row) * width + column);
}

// A row of C is one channel of every image, so it has a gap after each image, where the other channels lie.
fn gap(window: i32) -> i32 { return window / pixels * image_gap; }
