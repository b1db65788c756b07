// One stage of a reduction with `combine`, in the order that the plan fixes. stream/reduce.cl explains the scheme. With
// a `count` of 0, the results are the partial results for a further stage.

#if LATER_STAGE
const INPUTS_ARE_ADJACENT = false;

fn vector_at(slot: i32, index: i32) -> i32 {
    return (x_offset + index * slots + slot) * WIDTH;
}
#else
// Lengths and strides count vectors.
const INPUTS_ARE_ADJACENT = ALONG != 0;

fn place(index: i32, rank: i32, lengths: array<i32, 4>, strides: array<i32, 4>) -> i32 {
    var at = 0;
    var outer = index;
    for (var axis = rank - 1; axis > 0; axis--) {
        at += outer % lengths[axis] * strides[axis];
        outer /= lengths[axis];
    }
    return at + outer * strides[0];
}

fn vector_at(slot: i32, index: i32) -> i32 {
    let start = place(slot, KEPT_AXES, kept_lengths, kept_strides);
    return x_offset + (start + place(index, REDUCED_AXES, reduced_lengths, reduced_strides)) * WIDTH;
}
#endif

const SHARING = 1i << u32(SHARED_SLOTS * sharing_shift);
const LANES = GROUP / SHARING;
const ACCUMULATORS = SPAN * WIDTH;

var<workgroup> tree: array<Number, max(SHARED_SLOTS * GROUP * ACCUMULATORS, 1)>;

fn result_of(sum: Number) -> Number {
    return select(sum, sum / Number(max(count, 1)), MEAN != 0);
}

fn run(group: i32, thread: i32) {
    // Neighbouring threads must read neighbouring vectors, which are either inputs of one slot or different slots.
    let lane = select(thread % LANES, thread / SHARING, INPUTS_ARE_ADJACENT);
    let rank = select(thread / LANES, thread % SHARING, INPUTS_ARE_ADJACENT);
    let split = group / tiles;
    let first_slot = group % tiles * SPAN * LANES + lane;

    var acc: array<Number, ACCUMULATORS>;
    for (var s = 0; s < ACCUMULATORS; s++) { acc[s] = neutral(); }
    let end = min((split + 1) * split_length, slot_length);
    for (var index = split * split_length + rank; index < end; index += SHARING) {
        for (var s = 0; s < SPAN; s++) {
            let vector = vector_at(min(first_slot + s * LANES, slots - 1), index);
            for (var e = 0; e < WIDTH; e++) { acc[s * WIDTH + e] = combine(acc[s * WIDTH + e], read_x(vector + e)); }
        }
    }

    // No word is written twice, so one barrier a round is enough.
    for (var reach = SHARING / 2; reach > 0; reach /= 2) {
        if rank / reach == 1 { for (var s = 0; s < ACCUMULATORS; s++) { tree[s * GROUP + thread] = acc[s]; } }
        workgroupBarrier();
        let other = thread + reach * select(LANES, 1, INPUTS_ARE_ADJACENT);
        if rank < reach {
            for (var s = 0; s < ACCUMULATORS; s++) { acc[s] = combine(acc[s], tree[s * GROUP + other]); }
        }
    }

    for (var s = 0; s < SPAN; s++) {
        let slot = first_slot + s * LANES;
        if rank > 0 || slot >= slots { return; }
        var all_lanes = neutral();
        for (var e = 0; e < WIDTH; e++) {
            let sum = acc[s * WIDTH + e];
            if count == 0 { write_y((y_offset + split * slots + slot) * WIDTH + e, sum); }
            else if ALONG == 0 { write_y(y_offset + slot * WIDTH + e, result_of(sum)); }
            all_lanes = combine(all_lanes, sum);
        }
        if count > 0 && ALONG != 0 { write_y(y_offset + slot, result_of(all_lanes)); }
    }
}
