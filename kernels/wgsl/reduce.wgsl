// One stage of a reduction with `combine`, in the order that the plan fixes.
//
// A term is a pack of WIDTH elements. If the last axis is reduced (ALONG) they belong to one output, and otherwise to
// WIDTH of them. A team of work-items shares SPAN slots: each member combines every so many terms of a piece, and then
// they meet in a tree. With a `count` of 0, the results are the terms of a further stage.

const MEMBERS = 1i << u32(TEAMS * team_shift);
const LANES = GROUP / MEMBERS;
const SUMS = SPAN * WIDTH;

var<workgroup> seats: array<Number, max(TEAMS * GROUP * SUMS, 1)>;

fn finish(sum: Number) -> Number {
    return select(sum, sum / Number(max(count, 1)), MEAN != 0);
}

fn run(group: i32, item: i32) {
    // Neighbouring work-items must read neighbouring packs, which are either terms or slots.
    let lane = select(item % LANES, item / MEMBERS, TERMS_ARE_ADJACENT);
    let member = select(item / LANES, item % MEMBERS, TERMS_ARE_ADJACENT);
    let piece = group / tiles;
    let first_slot = group % tiles * SPAN * LANES + lane;

    var sums: array<Number, SUMS>;
    for (var s = 0; s < SUMS; s++) { sums[s] = neutral(); }
    for (var term = piece * piece_terms + member; term < min((piece + 1) * piece_terms, terms); term += MEMBERS) {
        for (var s = 0; s < SPAN; s++) {
            let pack = pack_at(min(first_slot + s * LANES, slots - 1), term);
            for (var e = 0; e < WIDTH; e++) { sums[s * WIDTH + e] = combine(sums[s * WIDTH + e], read_x(pack + e)); }
        }
    }

    // No seat is written twice, so one barrier a round is enough.
    for (var reach = MEMBERS / 2; reach > 0; reach /= 2) {
        if member / reach == 1 { for (var s = 0; s < SUMS; s++) { seats[s * GROUP + item] = sums[s]; } }
        workgroupBarrier();
        let other = item + reach * select(LANES, 1, TERMS_ARE_ADJACENT);
        if member < reach { for (var s = 0; s < SUMS; s++) { sums[s] = combine(sums[s], seats[s * GROUP + other]); } }
    }

    for (var s = 0; s < SPAN; s++) {
        let slot = first_slot + s * LANES;
        if member > 0 || slot >= slots { return; }
        var all_lanes = neutral();
        for (var e = 0; e < WIDTH; e++) {
            let sum = sums[s * WIDTH + e];
            if count == 0 { write_y((y_offset + piece * slots + slot) * WIDTH + e, sum); }
            else if ALONG == 0 { write_y(y_offset + slot * WIDTH + e, finish(sum)); }
            all_lanes = combine(all_lanes, sum);
        }
        if count > 0 && ALONG != 0 { write_y(y_offset + slot, finish(all_lanes)); }
    }
}
