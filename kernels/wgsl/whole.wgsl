// One work-group for each tile.

fn run(group: i32, item: i32) {
    let tile = tile_at(group);
    let member = sum_tile(tile, item, 0, k);
    if member >= 0 { store(tile, member); }
}
