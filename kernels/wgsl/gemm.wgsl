// The main loop. With STAGES, the group fetches each step of both inputs into `stage`, as [k][x]. With none, each
// work-item fetches its own. Past an edge, the last row or column is read again, and terms are 0.

const THREADS = TEAM * SLICES;
const STEP = TILE_K * SLICES;

var<workgroup> stage: array<Number, SHARED_VECTORS * VECTOR>;

fn term_of_a(tile: Tile, row: i32, term: i32, end: i32) -> Number {
    if term >= end { return 0.0; }
    return read_a(a_offset + tile.item * a_stride_item + min(tile.top + row, m - 1) * a_stride_m + term * a_stride_k);
}

fn term_of_b(tile: Tile, column: i32, term: i32, end: i32) -> Number {
    if term >= end { return 0.0; }
    return element_of_b(tile.item, term, min(tile.left + column, n - 1));
}

// Neighbouring work-items fetch along the axis that is contiguous in memory.
fn fill_stage(tile: Tile, item: i32, first: i32, end: i32) {
    for (var at = item; at < STEP * TILE_M; at += THREADS) {
        let place = select(vec2(at % TILE_M, at / TILE_M), vec2(at / STEP, at % STEP), A_ALONG_K != 0);
        stage[place.y * TILE_M + place.x] = term_of_a(tile, place.x, first + place.y, end);
    }
    for (var at = item; at < STEP * TILE_N; at += THREADS) {
        let place = select(vec2(at % TILE_N, at / TILE_N), vec2(at / STEP, at % STEP), B_ALONG_K != 0);
        stage[STEP * TILE_M + place.y * TILE_N + place.x] = term_of_b(tile, place.x, first + place.y, end);
    }
}

// Term `first + within` of row i of a member, and of its column j. `add_term` multiplies each pair. It is written out
// for the tile's size with no loop, since lavapipe counts every pass of one.
fn factor_of_a(tile: Tile, member: i32, first: i32, within: i32, end: i32, i: i32) -> Number {
    let row = member / ACROSS + i * DOWN;
    if STAGES > 0 { return stage[within * TILE_M + row]; }
    return term_of_a(tile, row, first + within, end);
}

fn factor_of_b(tile: Tile, member: i32, first: i32, within: i32, end: i32, j: i32) -> Number {
    let column = member % ACROSS + j * ACROSS;
    if STAGES > 0 { return stage[STEP * TILE_M + within * TILE_N + column]; }
    return term_of_b(tile, column, first + within, end);
}

// Sums the terms from `start` to before `end`. Returns the work-item's place in the first team, which ends up with
// them, or -1.
fn sum_tile(tile: Tile, item: i32, start: i32, end: i32) -> i32 {
    let slice = select(item / TEAM, item % SLICES, SLICES_FIRST != 0);
    let member = select(item % TEAM, item / SLICES, SLICES_FIRST != 0);
    for (var first = start; first < end; first += STEP) {
        if STAGES > 0 {
            fill_stage(tile, item, first, end);
            workgroupBarrier();
        }
        for (var turn = 0; turn < TILE_K; turn++) { add_term(tile, member, first, turn * SLICES + slice, end); }
        if STAGES > 0 { workgroupBarrier(); }
    }
    // The upper half of the teams hand their sums to the lower half, until one is left.
    for (var lower = SLICES / 2; lower > 0; lower /= 2) {
        let seat = slice % lower * TEAM + member;
        if slice / lower == 1 { for (var s = 0; s < SUMS; s++) { stage[s * (THREADS / 2) + seat] = sums[s]; } }
        workgroupBarrier();
        if slice < lower { for (var s = 0; s < SUMS; s++) { sums[s] += stage[s * (THREADS / 2) + seat]; } }
        workgroupBarrier();
    }
    return select(-1, member, slice == 0);
}
