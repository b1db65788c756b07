// Sets each element of y to `evaluate` of the same element of every input. Elements are numbered through RANK axes.

fn place(operand: i32, index: i32) -> i32 {
    var at = offsets[operand];
    var outer = index;
    for (var axis = RANK - 1; axis > 0; axis--) {
        at += outer % lengths[axis] * strides[operand * RANK + axis];
        outer /= lengths[axis];
    }
    return at + outer * strides[operand * RANK];
}

fn run(group: i32, thread: i32) {
    const share = GROUP * WIDTH * UNROLL * passes;
    for (var index = group * share + thread; index < min((group + 1) * share, count); index += GROUP) {
        write_y(place(OPERANDS - 1, index), evaluate(index));
    }
}
