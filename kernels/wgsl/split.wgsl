// The first `whole` tiles have a work-group each. The other `cut` have one for each piece of `depth` terms, which
// leaves its sums in a slot of `partials` for the next launch.

fn run(group: i32, item: i32) {
    let is_whole = group < whole;
    let number = select(whole + (group - whole) % max(cut, 1), group, is_whole);
    let piece = select((group - whole) / max(cut, 1), 0, is_whole);
    let tile = tile_at(number);
    let member = sum_tile(tile, item, piece * depth, select(min(piece * depth + depth, k), k, is_whole));
    if member < 0 { return; }
    if is_whole {
        store(tile, member);
    } else {
        let slot = (number - whole) * pieces + piece;
        for (var s = 0; s < SUMS; s++) { write_partials((slot * SUMS + s) * TEAM + member, sums[s]); }
    }
}
