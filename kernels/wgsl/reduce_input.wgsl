// The first stage finds its terms through the input's kept and reduced axes, whose lengths and strides count packs.

const TERMS_ARE_ADJACENT = ALONG != 0;

fn place(index: i32, rank: i32, lengths: array<i32, 4>, strides: array<i32, 4>) -> i32 {
    var at = 0;
    var outer = index;
    for (var axis = rank - 1; axis > 0; axis--) {
        at += outer % lengths[axis] * strides[axis];
        outer /= lengths[axis];
    }
    return at + outer * strides[0];
}

fn pack_at(slot: i32, term: i32) -> i32 {
    let start = place(slot, KEPT_AXES, kept_lengths, kept_strides);
    return x_offset + (start + place(term, TERM_AXES, term_lengths, term_strides)) * WIDTH;
}
