// C = alpha * A * B + beta * C, for each item of a batch. C is not read when beta is 0.
//
// A work-group owns TILE_M x TILE_N of C. It is SLICES teams, each of which covers the whole tile and takes some of its
// terms. A member's THREAD_M rows are DOWN apart and its THREAD_N columns ACROSS, so that neighbours touch neighbours.

const DOWN = TILE_M / THREAD_M;
const ACROSS = TILE_N / THREAD_N;
const TEAM = DOWN * ACROSS;
const SUMS = THREAD_M * THREAD_N;

var<private> sums: array<Number, SUMS>;

struct Tile { item: i32, top: i32, left: i32 }

// Tiles are numbered item by item. Within one they go down bands of BAND rows, so that those which run together share
// more of A and B in the cache.
fn tile_at(number: i32) -> Tile {
    const tiles_m = (m - 1) / TILE_M + 1;
    const tiles_n = (n - 1) / TILE_N + 1;
    const band = min(BAND, tiles_m) * tiles_n;
    let place = number % (tiles_m * tiles_n);
    let top = place / band * BAND;
    let rows = min(BAND, tiles_m - top);
    return Tile(number / (tiles_m * tiles_n), (top + place % band % rows) * TILE_M, place % band / rows * TILE_N);
}

fn store(tile: Tile, member: i32) {
    for (var s = 0; s < SUMS; s++) {
        let row = tile.top + member / ACROSS + s / THREAD_N * DOWN;
        let column = tile.left + member % ACROSS + s % THREAD_N * ACROSS;
        if row >= m || column >= n { continue; }
        let at = c_offset + tile.item * c_stride_item + row * c_stride_m + column * c_stride_n + gap(column);
        var result = alpha * sums[s];
        if beta != 0.0 { result += beta * read_c(at); }
        write_c(at, finished(result, tile.item, row, column));
    }
}
