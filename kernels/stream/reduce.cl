// Combines the terms of each output with COMBINE, which has the neutral value IDENTITY. The order is fixed by the plan.
//
// The input is read in packs along its last axis. If that axis is reduced (ALONG), a pack holds terms of one output,
// and its parts meet only at the very end. Otherwise it holds one term of WIDTH outputs. Either way, the packs that
// are combined as vectors are called the terms of a slot.
//
// A team of work-items shares SPAN slots: each member combines every so many terms, and then they meet in a tree. A
// slot's terms may also be cut into pieces for different groups, whose results are the terms of a further stage.

typedef struct {
    uint slots, terms, piece_terms, team_shift;
    // The groups that share a piece.
    Divisor tiles;
} Stage;

// Where the terms lie, in packs. The first stage reads `x` through the first KEPT_AXES and TERM_AXES of these axes, and
// a later one reads `pieces`.
typedef struct {
    bool is_first;
    __global const Item* x;
    __global const Sums* pieces;
    Divisor kept_lengths[4], term_lengths[4];
    long kept_strides[4], term_strides[4];
} Input;

// The results, each of `count` elements. With a count of 0, the pieces for the next stage.
typedef struct {
    __global void* buffer;
    long offset, count;
} Output;

// A work-item's share of a stage. Its slots are `lanes` apart, and its team's members `gap` work-items.
typedef struct {
    uint piece, slot, lanes, member, gap;
} Share;

// Neighbouring work-items must read neighbouring packs, which are either terms or slots.
INLINE Share share_of(Stage stage, bool terms_are_adjacent) {
    const uint item = get_local_id(0), lanes = GROUP >> stage.team_shift;
    const uint piece = quotient(get_group_id(0), stage.tiles), tile = get_group_id(0) - piece * stage.tiles.value;
    const uint lane = terms_are_adjacent ? item >> stage.team_shift : item & (lanes - 1);
    const uint member = terms_are_adjacent ? item - (lane << stage.team_shift) : item >> (31 - clz(lanes));
    const Share share = {piece, tile * SPAN * lanes + lane, lanes, member, terms_are_adjacent ? 1 : lanes};
    return share;
}

INLINE Sums read_term(Stage stage, const Input* input, uint slot, uint term) {
    if (!input->is_first) return input->pieces[(long)term * stage.slots + slot];
    const long start = place(slot, KEPT_AXES, input->kept_lengths, input->kept_strides);
    const long step = place(term, TERM_AXES, input->term_lengths, input->term_strides);
    return WIDEN(WIDTH, load_pack(input->x + (start + step) * WIDTH));
}

// Terms and slots past the end read the last one again, since a branch would keep each load waiting for the one before.
INLINE void combine_own_terms(Stage stage, Share share, const Input* input, Sums* sums) {
    const uint team = 1 << stage.team_shift, first = share.piece * stage.piece_terms;
    const uint end = min(first + stage.piece_terms, stage.terms);
    const Sums identity = (Sums)((Sum)(IDENTITY));
    EACH(s, SPAN) sums[s] = identity;
    for (uint term = first + share.member; term < end; term += UNROLL * team) {
        Sums held[UNROLL][SPAN];
        EACH(u, UNROLL) EACH(s, SPAN) {
            const uint slot = min(share.slot + s * share.lanes, stage.slots - 1);
            held[u][s] = read_term(stage, input, slot, min(term + u * team, end - 1));
        }
        EACH(u, UNROLL) EACH(s, SPAN) {
            const Sums next = term + u * team < end ? held[u][s] : identity;
            sums[s] = COMBINE(sums[s], next);
        }
    }
}

// Leaves a team's result with its first member. No place is written twice, so one barrier a round is enough.
INLINE void meet(Stage stage, Share share, Sums* sums, __local Sums* shared) {
    for (uint reach = 1 << stage.team_shift >> 1; TEAMS && reach > 0; reach /= 2) {
        __local Sums* own = shared + get_local_id(0);
        if (share.member >= reach && share.member < 2 * reach) EACH(s, SPAN) own[s * GROUP] = sums[s];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (share.member < reach) EACH(s, SPAN) {
            const Sums other = own[s * GROUP + reach * share.gap];
            sums[s] = COMBINE(sums[s], other);
        }
    }
}

INLINE Item finish(Sum sum, long count) {
#if MEAN
    // OpenCL's division may be 2.5 units off, which would show in the mean of equal numbers.
    const Real rough = sum / count, rest = fma(-rough, (Real)count, sum);
    sum = isfinite(rest) ? rough + rest / count : rough;
#endif
    return NARROW(1, sum);
}

INLINE void write_results(Stage stage, Share share, const Sums* sums, Output output) {
    EACH(s, SPAN) {
        const uint slot = share.slot + s * share.lanes;
        if (share.member > 0 || slot >= stage.slots) continue;
        union { Sums all; Sum each[WIDTH]; } parts = {sums[s]};
        if (output.count == 0) {
            ((__global Sums*)output.buffer)[output.offset + (long)share.piece * stage.slots + slot] = parts.all;
        } else if (ALONG) {
            EACH(e, WIDTH - 1) parts.each[0] = COMBINE(parts.each[0], parts.each[e + 1]);
            ((__global Item*)output.buffer)[output.offset + slot] = finish(parts.each[0], output.count);
        } else {
            Pack results;
            EACH(e, WIDTH) results.each[e] = finish(parts.each[e], output.count);
            store_pack((__global Item*)output.buffer + output.offset + slot * WIDTH, results.all);
        }
    }
}

INLINE void run_stage(Stage stage, const Input* input, Output output, __local Sums* shared) {
    const Share share = share_of(stage, ALONG && input->is_first);
    Sums sums[SPAN];
    combine_own_terms(stage, share, input, sums);
    meet(stage, share, sums, shared);
    write_results(stage, share, sums, output);
}

#define STAGE_PARAMETERS \
    uint slots, uint terms, uint piece_terms, uint team_shift, long tiles, __global void* y, long y_offset, long count
#define RUN_STAGE(input) \
    LOCAL Sums shared[TEAMS ? SPAN * GROUP : 1]; \
    const Stage stage = {slots, terms, piece_terms, TEAMS ? team_shift : 0, divisor(tiles)}; \
    const Output output = {y, y_offset, count}; \
    run_stage(stage, &input, output, shared);

#define AXIS_PARAMETERS(n) long kept_length##n, long kept_stride##n, long term_length##n, long term_stride##n
#define SET_AXIS(n) \
    input.kept_lengths[n] = divisor(kept_length##n), input.kept_strides[n] = kept_stride##n; \
    input.term_lengths[n] = divisor(term_length##n), input.term_strides[n] = term_stride##n;

KERNEL_OF(GROUP)
void reduce(STAGE_PARAMETERS, __global const Item* x, long x_offset,
            AXIS_PARAMETERS(0), AXIS_PARAMETERS(1), AXIS_PARAMETERS(2), AXIS_PARAMETERS(3)) {
    Input input;
    input.is_first = true, input.x = x + x_offset;
    SET_AXIS(0) SET_AXIS(1) SET_AXIS(2) SET_AXIS(3)
    RUN_STAGE(input)
}
