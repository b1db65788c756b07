// Adds up the pieces of a tile that was cut, in the order of their terms, and stores it.

fn run(group: i32, item: i32) {
    if item >= TEAM { return; }
    for (var slot = group * pieces; slot < (group + 1) * pieces; slot++) {
        for (var s = 0; s < SUMS; s++) { sums[s] += read_partials((slot * SUMS + s) * TEAM + item); }
    }
    store(tile_at(whole + group), item);
}
