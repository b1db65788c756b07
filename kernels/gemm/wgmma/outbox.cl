// A store that does not wait for memory. A warp leaves its results in local memory, a box at a time, and the copy
// engine takes them to C and minds its edges. Meanwhile the team begins the next tile. C is not read, so beta must
// be 0.

#define BOX_RUNS (LINE / (int)sizeof(Result) / RUN_PITCH_N)

// `posted` counts the warp's boxes, which take turns at its outboxes.
INLINE void post(__local Shared* shared, __global const Map* map, const Output* c, const Sums* sums, Tile tile,
                 uint warp, uint* posted) {
    const uint place = swizzled(lane() / 4, lane() % 4 * VECTOR_N * sizeof(Result), false);
    EACH(block, BLOCKS) EACH(box, RUNS_N / BOX_RUNS) {
        const int top = tile.corner.m + warp_corner().m + block * 64;
        const int left = tile.corner.n + box * BOX_RUNS * RUN_PITCH_N;
        RESULTS(VECTOR_N) results[2][BOX_RUNS];
        EACH(i, 2) EACH(j, BOX_RUNS) {
            // Past an edge, the sides are read at that edge.
            const int row = min(top + (int)lane() / 4 + ROW_OF(i), c->size_m - 1);
            const int column = min(left + (int)lane() % 4 * VECTOR_N + j * RUN_PITCH_N, c->size_n - VECTOR_N);
            const Vector sum = sums->at[2 * block + i][box * BOX_RUNS + j].all;
            results[i][j] = SCALED(VECTOR_N, ELEMENTS(VECTOR_N), c, row, column, sum);
        }
        __local char* outbox = shared->outboxes[warp][(*posted)++ % OUTBOXES];
        AWAIT_STORES(OUTBOXES - 1);
        warp_barrier();
        EACH(i, 2) EACH(j, BOX_RUNS) {
            const uint shift = swizzled(ROW_OF(i), j * RUN_PITCH_N * sizeof(Result), false);
            *(__local RESULTS(VECTOR_N)*)(outbox + shifted(place, shift)) = results[i][j];
        }
        publish_to_engines();
        warp_barrier();
        if (lane() == 0) store_box(outbox, map, left, top, tile.item);
    }
}
