// The `tiled` family in WGSL: C = alpha * A * B + beta * C, for each entry of a batch. C is not read when beta is 0.
//
// A work-group computes TILE_M x TILE_N of C. With sliced-K, each of SLICES thread groups covers the whole tile and
// takes a part of k. A thread's THREAD_M rows are DOWN apart and its THREAD_N columns ACROSS, so that accesses
// coalesce.

const DOWN = TILE_M / THREAD_M;
const ACROSS = TILE_N / THREAD_N;
const MATH_THREADS = DOWN * ACROSS;
const ACCUMULATORS = THREAD_M * THREAD_N;

var<private> acc: array<Number, ACCUMULATORS>;

struct Tile { entry: i32, top: i32, left: i32 }

// The tile swizzle. Within each batch entry, tiles are numbered down bands of BAND rows.
fn tile_at(number: i32) -> Tile {
    const tiles_m = (m - 1) / TILE_M + 1;
    const tiles_n = (n - 1) / TILE_N + 1;
    const band = min(BAND, tiles_m) * tiles_n;
    let place = number % (tiles_m * tiles_n);
    let top = place / band * BAND;
    let rows = min(BAND, tiles_m - top);
    return Tile(number / (tiles_m * tiles_n), (top + place % band % rows) * TILE_M, place % band / rows * TILE_N);
}

#if A_IM2COL || B_IM2COL
// Implicit GEMM: see conv/im2col.h. Where an element of the im2col matrix lies in a group's input, or -1 in the
// padding.
fn im2col_offset(x: i32, k_index: i32) -> i32 {
    let tap = select(k_index % inner_k, k_index / inner_k, CHANNELS_LAST != 0);
    let channel = select(k_index / inner_k, k_index % inner_k, CHANNELS_LAST != 0);
    let column = x % width_outputs * width_stride + tap % width_taps * width_dilation - width_padding;
    let row = x / width_outputs % height_outputs * height_stride + tap / width_taps % height_taps * height_dilation -
        height_padding;
#if IMAGE_AXES == 3
    let layer = x % pixels / (height_outputs * width_outputs) * depth_stride +
        tap / (height_taps * width_taps) * depth_dilation - depth_padding;
    const layers = depth_length;
#else
    let layer = 0;
    const layers = 1;
#endif
    if min(layer, min(row, column)) < 0 || layer >= layers || row >= height_length || column >= width_length {
        return -1;
    }
    let pixel = (layer * height_length + row) * width_length + column;
    const channel_stride = layers * height_length * width_length;
    let within = select(channel * channel_stride + pixel, pixel * all_channels + channel, CHANNELS_LAST != 0);
    return x / pixels * image_stride + within;
}
#endif

fn element_of_a(entry: i32, row: i32, k_index: i32) -> Number {
#if A_IM2COL
    let offset = im2col_offset(row, k_index);
    if offset < 0 { return 0.0; }
#else
    let offset = row * a_stride_m + k_index * a_stride_k;
#endif
    return read_a(a_offset + entry * a_stride_batch + offset);
}

fn element_of_b(entry: i32, k_index: i32, column: i32) -> Number {
#if B_IM2COL
    let offset = im2col_offset(column, k_index);
    if offset < 0 { return 0.0; }
#else
    let offset = k_index * b_stride_k + column * b_stride_n;
#endif
    return read_b(b_offset + entry * b_stride_batch + offset);
}

#if B_IM2COL
// A row of C is one channel of every image, so it has a gap after each image, where the other channels lie.
fn image_gap_at(pixel: i32) -> i32 { return pixel / pixels * image_gap; }
#else
fn image_gap_at(column: i32) -> i32 { return 0; }
#endif

#if FUSED_EPILOGUE
// An epilogue input that is GIVEN may vary DOWN the rows of C and ACROSS its columns.
fn activated(result: Number, entry: i32, row: i32, column: i32) -> Number {
    var bias = 0.0;
    var residual = 0.0;
    if BIAS_GIVEN != 0 {
        let across = BIAS_ACROSS * (column * bias_stride_n + image_gap_at(column));
        bias = read_bias(bias_offset + entry * bias_stride_batch + BIAS_DOWN * row * bias_stride_m + across);
    }
    if RESIDUAL_GIVEN != 0 {
        let start = residual_offset + entry * residual_stride_batch + RESIDUAL_DOWN * row * residual_stride_m;
        residual = read_residual(start + RESIDUAL_ACROSS * (column * residual_stride_n + image_gap_at(column)));
    }
    return activation(result, bias, residual);
}
#else
fn activated(result: Number, entry: i32, row: i32, column: i32) -> Number { return result; }
#endif

// Stores the accumulators from `first` to before `end`.
fn store(tile: Tile, math_thread: i32, first: i32, end: i32) {
    for (var s = first; s < end; s++) {
        let row = tile.top + math_thread / ACROSS + s / THREAD_N * DOWN;
        let column = tile.left + math_thread % ACROSS + s % THREAD_N * ACROSS;
        if row >= m || column >= n { continue; }
        let at = c_offset + tile.entry * c_stride_batch + row * c_stride_m + column * c_stride_n + image_gap_at(column);
        var result = alpha * acc[s];
        if beta != 0.0 { result += beta * read_c(at); }
        write_c(at, activated(result, tile.entry, row, column));
    }
}

#if SPLIT_K_REDUCTION
// The second launch of split-K. A work-group adds up VECTOR_N of each thread's partial accumulators, and stores them.
fn run(group: i32, thread: i32) {
    if thread >= MATH_THREADS { return; }
    let tile = group / (ACCUMULATORS / VECTOR_N);
    let first = group % (ACCUMULATORS / VECTOR_N) * VECTOR_N;
    for (var slot = tile * splits; slot < (tile + 1) * splits; slot++) {
        for (var s = first; s < first + VECTOR_N; s++) {
            acc[s] += read_partials((slot * ACCUMULATORS + s) * MATH_THREADS + thread);
        }
    }
    store(tile_at(whole_tiles + tile), thread, first, first + VECTOR_N);
}
#else
// ---- The main loop. With STAGES, the work-group loads BLOCK_K values of k of both inputs into `stage`, as [k][x].
// With none, each thread loads its own. Past an edge, the last row or column is read again, and past the end of k,
// zeros.

const THREADS = MATH_THREADS * SLICES;
const BLOCK_K = TILE_K * SLICES;

var<workgroup> stage: array<Number, SHARED_VECTORS * VECTOR>;

fn load_a(tile: Tile, row: i32, k_index: i32, end: i32) -> Number {
    if k_index >= end { return 0.0; }
    return element_of_a(tile.entry, min(tile.top + row, m - 1), k_index);
}

fn load_b(tile: Tile, column: i32, k_index: i32, end: i32) -> Number {
    if k_index >= end { return 0.0; }
    return element_of_b(tile.entry, k_index, min(tile.left + column, n - 1));
}

// Neighbouring threads load along the axis that is contiguous in memory.
fn fill_stage(tile: Tile, thread: i32, first: i32, end: i32) {
    for (var at = thread; at < BLOCK_K * TILE_M; at += THREADS) {
        let place = select(vec2(at % TILE_M, at / TILE_M), vec2(at / BLOCK_K, at % BLOCK_K), A_ALONG_K != 0);
        stage[place.y * TILE_M + place.x] = load_a(tile, place.x, first + place.y, end);
    }
    for (var at = thread; at < BLOCK_K * TILE_N; at += THREADS) {
        let place = select(vec2(at % TILE_N, at / TILE_N), vec2(at / BLOCK_K, at % BLOCK_K), B_ALONG_K != 0);
        stage[BLOCK_K * TILE_M + place.y * TILE_N + place.x] = load_b(tile, place.x, first + place.y, end);
    }
}

// The element at k = `first + within` of a thread's row i, and of its column j. `add_outer_product` multiplies each
// pair. The host unrolls it, since lavapipe counts every iteration of a loop.
fn fragment_of_a(tile: Tile, math_thread: i32, first: i32, within: i32, end: i32, i: i32) -> Number {
    let row = math_thread / ACROSS + i * DOWN;
    if STAGES > 0 { return stage[within * TILE_M + row]; }
    return load_a(tile, row, first + within, end);
}

fn fragment_of_b(tile: Tile, math_thread: i32, first: i32, within: i32, end: i32, j: i32) -> Number {
    let column = math_thread % ACROSS + j * ACROSS;
    if STAGES > 0 { return stage[BLOCK_K * TILE_M + within * TILE_N + column]; }
    return load_b(tile, column, first + within, end);
}

// Accumulates over k from `start` to before `end`. Returns the thread's index in the first slice, which ends up with
// the result, or -1.
fn main_loop(tile: Tile, thread: i32, start: i32, end: i32) -> i32 {
    let slice = select(thread / MATH_THREADS, thread % SLICES, SLICES_FIRST != 0);
    let math_thread = select(thread % MATH_THREADS, thread / SLICES, SLICES_FIRST != 0);
    for (var first = start; first < end; first += BLOCK_K) {
        if STAGES > 0 {
            fill_stage(tile, thread, first, end);
            workgroupBarrier();
        }
        for (var turn = 0; turn < TILE_K; turn++) {
            add_outer_product(tile, math_thread, first, turn * SLICES + slice, end);
        }
        if STAGES > 0 { workgroupBarrier(); }
    }
    // The upper half of the slices hand their accumulators to the lower half, until one is left.
    for (var lower = SLICES / 2; lower > 0; lower /= 2) {
        let slot = slice % lower * MATH_THREADS + math_thread;
        if slice / lower == 1 { for (var s = 0; s < ACCUMULATORS; s++) { stage[s * (THREADS / 2) + slot] = acc[s]; } }
        workgroupBarrier();
        if slice < lower { for (var s = 0; s < ACCUMULATORS; s++) { acc[s] += stage[s * (THREADS / 2) + slot]; } }
        workgroupBarrier();
    }
    return select(-1, math_thread, slice == 0);
}

#if SPLIT_K
// The first `whole_tiles` have a work-group each. The other `split_tiles` have one for each `split_size` values of k,
// which leaves its accumulators in a slot of `partials` for the next launch.
fn run(group: i32, thread: i32) {
    let is_whole = group < whole_tiles;
    let number = select(whole_tiles + (group - whole_tiles) % max(split_tiles, 1), group, is_whole);
    let split = select((group - whole_tiles) / max(split_tiles, 1), 0, is_whole);
    let tile = tile_at(number);
    let end = select(min((split + 1) * split_size, k), k, is_whole);
    let math_thread = main_loop(tile, thread, split * split_size, end);
    if math_thread < 0 { return; }
    if is_whole {
        store(tile, math_thread, 0, ACCUMULATORS);
    } else {
        let slot = (number - whole_tiles) * splits + split;
        for (var s = 0; s < ACCUMULATORS; s++) {
            write_partials((slot * ACCUMULATORS + s) * MATH_THREADS + math_thread, acc[s]);
        }
    }
}
#else
fn run(group: i32, thread: i32) {
    let tile = tile_at(group);
    let math_thread = main_loop(tile, thread, 0, k);
    if math_thread >= 0 { store(tile, math_thread, 0, ACCUMULATORS); }
}
#endif
#endif
