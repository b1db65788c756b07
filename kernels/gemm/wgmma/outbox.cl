// A store that does not wait for memory. A warp leaves its results in local memory, a box at a time, and the copy
// engine takes them to C and minds its edges. Meanwhile the team begins the next tile. C is not read, so beta must
// be 0.

#define BOX_RUNS (BOX_COLUMNS / RUN_PITCH_N)

// A lane's run of sums stays together only if it lies along a line.
#if C_BY_COLUMNS
#define TOGETHER 1
#define PART_OF(run, e) (run).each[e]
#else
#define TOGETHER VECTOR_N
#define PART_OF(run, e) (run).all
#endif
#define EACH_PART(i, j, e) EACH(i, 2) EACH(j, BOX_RUNS) EACH(e, VECTOR_N / TOGETHER)

INLINE uint place_in_outbox(uint row, uint column) {
    const uint byte = (C_BY_COLUMNS ? column * 16 + row : row * BOX_COLUMNS + column) * sizeof(Result);
    return byte ^ byte / LINE % (RESULT_LINE / 16) * 16;
}

// `posted` counts the warp's boxes, which take turns at its outboxes.
INLINE void post(__local Shared* shared, __global const Map* map, const Output* c, const Sums* sums, Tile tile,
                 uint warp, uint* posted) {
    const uint place = place_in_outbox(lane() / 4, lane() % 4 * VECTOR_N);
    EACH(block, BLOCKS) EACH(box, (RUNS_N + BOX_RUNS - 1) / BOX_RUNS) {
        // A box that would pass the tile's edge moves back, and writes some results a second time.
        const int first_run = min(box * BOX_RUNS, RUNS_N - BOX_RUNS);
        const int top = tile.corner.m + warp_corner().m + block * 64, left = tile.corner.n + first_run * RUN_PITCH_N;
        RESULTS(TOGETHER) results[2][BOX_RUNS][VECTOR_N / TOGETHER];
        EACH_PART(i, j, e) {
            // Past an edge, the sides are read at that edge.
            const int row = min(top + (int)lane() / 4 + ROW_OF(i), c->size_m - 1);
            const int column = min(left + (int)lane() % 4 * VECTOR_N + j * RUN_PITCH_N + e, c->size_n - TOGETHER);
            const NUMBERS(TOGETHER) sum = PART_OF(sums->at[2 * block + i][first_run + j], e);
            results[i][j][e] = SCALED(TOGETHER, ELEMENTS(TOGETHER), c, row, column, sum);
        }
        __local char* outbox = shared->outboxes[warp][(*posted)++ % OUTBOXES];
        AWAIT_STORES(OUTBOXES - 1);
        warp_barrier();
        EACH_PART(i, j, e) {
            const uint shift = place_in_outbox(ROW_OF(i), j * RUN_PITCH_N + e);
            *(__local RESULTS(TOGETHER)*)(outbox + shifted(place, shift)) = results[i][j][e];
        }
        publish_to_engines();
        warp_barrier();
        if (lane() == 0) store_box(outbox, map, C_BY_COLUMNS ? top : left, C_BY_COLUMNS ? left : top, tile.item);
    }
}
