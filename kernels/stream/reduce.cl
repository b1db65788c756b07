// Reduces the inputs of each output with COMBINE, which has the neutral value IDENTITY. The plan fixes the order.
//
// The input is read in vectors along its last axis. If that axis is reduced (ALONG), a vector holds inputs of one
// output, and its lanes are combined at the very end. Otherwise it holds one input of each of WIDTH outputs. Either
// way, a slot is one accumulator vector, into which `length` input vectors are reduced.
//
// 2^sharing_shift threads share SPAN slots. Each reduces its share serially, and then they reduce in a tree. A slot may
// also be split among work-groups, as in split-K. Their partial results are the inputs of a further stage.

#include "stream/vector.h"

typedef struct {
    uint slots, length, split_length, sharing_shift;
    // The work-groups that share a split.
    Divisor tiles;
} Stage;

// Where the inputs lie, in vectors. The first stage reads `x` through the first KEPT_AXES and REDUCED_AXES of these
// axes, and a later one reads `partials`.
typedef struct {
    bool is_first;
    __global const Element* x;
    __global const Accumulators* partials;
    Divisor kept_lengths[4], reduced_lengths[4];
    long kept_strides[4], reduced_strides[4];
} Input;

// The results, each of `count` elements. With a count of 0, the partials for the next stage.
typedef struct {
    __global void* buffer;
    long offset, count;
} Output;

// A thread's share of a stage. Its slots are `lanes` apart. It has a `rank` among the threads that share them, and
// those are `gap` apart.
typedef struct {
    uint split, slot, lanes, rank, gap;
} Share;

// Neighbouring threads must read neighbouring vectors, which are either inputs of one slot or different slots.
INLINE Share share_of(Stage stage, bool inputs_are_adjacent) {
    const uint thread = get_local_id(0), lanes = GROUP >> stage.sharing_shift;
    const uint split = quotient(get_group_id(0), stage.tiles), tile = get_group_id(0) - split * stage.tiles.value;
    const uint lane = inputs_are_adjacent ? thread >> stage.sharing_shift : thread & (lanes - 1);
    const uint rank = inputs_are_adjacent ? thread - (lane << stage.sharing_shift) : thread >> (31 - clz(lanes));
    const Share share = {split, tile * SPAN * lanes + lane, lanes, rank, inputs_are_adjacent ? 1 : lanes};
    return share;
}

INLINE Accumulators read_vector(Stage stage, const Input* input, uint slot, uint index) {
    if (!input->is_first) return input->partials[(long)index * stage.slots + slot];
    const long start = offset_of(slot, KEPT_AXES, input->kept_lengths, input->kept_strides);
    const long step = offset_of(index, REDUCED_AXES, input->reduced_lengths, input->reduced_strides);
    return WIDEN(X_TYPE, WIDTH, load_vector(input->x + (start + step) * WIDTH));
}

// Inputs and slots past the end read the last one again, since a branch would keep each load waiting for the one
// before.
INLINE void reduce_serially(Stage stage, Share share, const Input* input, Accumulators* acc) {
    const uint sharing = 1 << stage.sharing_shift, first = share.split * stage.split_length;
    const uint end = min(first + stage.split_length, stage.length);
    const Accumulators identity = (Accumulators)((Accumulator)(IDENTITY));
    EACH(s, SPAN) acc[s] = identity;
    for (uint index = first + share.rank; index < end; index += UNROLL * sharing) {
        Accumulators held[UNROLL][SPAN];
        EACH(u, UNROLL) EACH(s, SPAN) {
            const uint slot = min(share.slot + s * share.lanes, stage.slots - 1);
            held[u][s] = read_vector(stage, input, slot, min(index + u * sharing, end - 1));
        }
        EACH(u, UNROLL) EACH(s, SPAN) {
            const Accumulators next = index + u * sharing < end ? held[u][s] : identity;
            acc[s] = COMBINE(acc[s], next);
        }
    }
}

// Leaves the result with the thread of rank 0. No word is written twice, so one barrier a round is enough.
INLINE void reduce_in_tree(Stage stage, Share share, Accumulators* acc, __local Accumulators* shared) {
    for (uint reach = 1 << stage.sharing_shift >> 1; SHARED_SLOTS && reach > 0; reach /= 2) {
        __local Accumulators* own = shared + get_local_id(0);
        if (share.rank >= reach && share.rank < 2 * reach) EACH(s, SPAN) own[s * GROUP] = acc[s];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (share.rank < reach) EACH(s, SPAN) {
            const Accumulators other = own[s * GROUP + reach * share.gap];
            acc[s] = COMBINE(acc[s], other);
        }
    }
}

INLINE Element result_of(Accumulator sum, long count) {
#if MEAN
    // OpenCL's division may be 2.5 units off, which would show in the mean of equal numbers.
    const Real rough = sum / count, rest = fma(-rough, (Real)count, sum);
    sum = isfinite(rest) ? rough + rest / count : rough;
#endif
    return NARROW(X_TYPE, 1, sum);
}

INLINE void write_results(Stage stage, Share share, const Accumulators* acc, Output output) {
    EACH(s, SPAN) {
        const uint slot = share.slot + s * share.lanes;
        if (share.rank > 0 || slot >= stage.slots) continue;
        union { Accumulators all; Accumulator each[WIDTH]; } parts = {acc[s]};
        if (output.count == 0) {
            ((__global Accumulators*)output.buffer)[output.offset + (long)share.split * stage.slots + slot] = parts.all;
        } else if (ALONG) {
            EACH(e, WIDTH - 1) parts.each[0] = COMBINE(parts.each[0], parts.each[e + 1]);
            ((__global Element*)output.buffer)[output.offset + slot] = result_of(parts.each[0], output.count);
        } else {
            Vector results;
            EACH(e, WIDTH) results.each[e] = result_of(parts.each[e], output.count);
            store_vector((__global Element*)output.buffer + output.offset + slot * WIDTH, results.all);
        }
    }
}

INLINE void run_stage(Stage stage, const Input* input, Output output, __local Accumulators* shared) {
    const Share share = share_of(stage, ALONG && input->is_first);
    Accumulators acc[SPAN];
    reduce_serially(stage, share, input, acc);
    reduce_in_tree(stage, share, acc, shared);
    write_results(stage, share, acc, output);
}

#define STAGE_PARAMETERS \
    uint slots, uint length, uint split_length, uint sharing_shift, long tiles, \
    __global void* y, long y_offset, long count
#define RUN_STAGE(input) \
    LOCAL Accumulators shared[SHARED_SLOTS ? SPAN * GROUP : 1]; \
    const Stage stage = {slots, length, split_length, SHARED_SLOTS ? sharing_shift : 0, divisor(tiles)}; \
    const Output output = {y, y_offset, count}; \
    run_stage(stage, &input, output, shared);

#define AXIS_PARAMETERS(n) long kept_length##n, long kept_stride##n, long reduced_length##n, long reduced_stride##n
#define SET_AXIS(n) \
    input.kept_lengths[n] = divisor(kept_length##n), input.kept_strides[n] = kept_stride##n; \
    input.reduced_lengths[n] = divisor(reduced_length##n), input.reduced_strides[n] = reduced_stride##n;

KERNEL_OF(GROUP)
void reduce(STAGE_PARAMETERS, __global const Element* x, long x_offset,
            AXIS_PARAMETERS(0), AXIS_PARAMETERS(1), AXIS_PARAMETERS(2), AXIS_PARAMETERS(3)) {
    Input input;
    input.is_first = true, input.x = x + x_offset;
    SET_AXIS(0) SET_AXIS(1) SET_AXIS(2) SET_AXIS(3)
    RUN_STAGE(input)
}
#if MULTISTAGE

// A later stage, which reduces the partial results of the stage before it.
KERNEL_OF(GROUP)
void reduce_pieces(STAGE_PARAMETERS, __global const Accumulators* partials, long partials_offset) {
    Input input;
    input.is_first = false, input.partials = partials + partials_offset;
    RUN_STAGE(input)
}
#endif
