// What one lane of the feeding warp does: it has the copy engine fill the stages. With two PLANES, a stage holds the
// high halves of A and B, and then their low halves.

INLINE void load_tile(__local char* tile, __global const Map* map, int x, int k, uint item, bool along_k, int lines,
                      __local Barrier* full) {
    if (along_k) load_box(tile, map, k, x, item, full);
    else EACH(slab, lines / STEP) load_box(tile + slab * STEP * LINE, map, x + slab * STEP, k, item, full);
}

INLINE void feed(__local Shared* shared, Cursor* cursor, __global const Map* maps, Job job, Tile tile, uint items) {
    UNROLL_BY(1) for (int k = job.first; k < job.first + job.terms; k += STEP) {
        const uint stage = take_empty(shared, cursor);
        __local Barrier* full = &shared->full[stage];
        arrive_and_expect(full, STAGE_BYTES);
        EACH(plane, PLANES) {
            __local char* a = shared->stages[stage] + plane * (A_BYTES + B_BYTES);
            const uint item = plane * items + tile.item;
            load_tile(a, &maps[0], tile.corner.m, k, item, A_ALONG_K, A_LINES, full);
            load_tile(a + A_BYTES, &maps[1], tile.corner.n, k, item, B_ALONG_K, B_LINES, full);
        }
    }
}
