// B and C are plain matrices.

fn element_of_b(item: i32, term: i32, column: i32) -> Number {
    return read_b(b_offset + item * b_stride_item + term * b_stride_k + column * b_stride_n);
}

fn gap(column: i32) -> i32 { return 0; }
