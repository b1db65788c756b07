// The main loop. Copies run AHEAD steps before the products, through a ring of STAGES. Fragments are read one slice
// ahead, so the barrier that opens a stage comes before the last products of the stage before it.

#define DECLARE_SHARED(name) LOCAL_ARRAY(char, name, STAGES * STAGE_BYTES, LINE)

INLINE void fetch_step(A_Loader* a, B_Loader* b, __local char* stage) {
    A_fetch(a, stage);
    B_fetch(b, stage + A_BYTES);
}

INLINE void read_slice(Fragments* fragments, __local const char* stage, int slice) {
    A_read(fragments->a, stage, warp_corner().m, slice);
    B_read(fragments->b, stage + A_BYTES, warp_corner().n, slice);
}

INLINE uint after(uint stage) {
    return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

INLINE void await_stage(void) {
    AWAIT_COPIES(AHEAD - 1);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void sum_tile(Sums* sums, const Input* a, const Input* b, Position tile, __local char* shared) {
    A_Loader rows = A_loader(a, tile.m, TILE_M);
    B_Loader columns = B_loader(b, tile.n, TILE_N);
    EACH(step, AHEAD) {
        if (step * STEP < a->size_k) fetch_step(&rows, &columns, shared + step * STAGE_BYTES);
        end_batch_of_copies();
    }
    clear(sums);
    await_stage();
    Fragments fragments[2];
    read_slice(&fragments[0], shared, 0);
    uint reading = 0, filling = AHEAD * STAGE_BYTES;
    UNROLL_BY(1) for (int left = a->size_k; left > 0; left -= STEP) {
        __local const char* stage = shared + reading;
        reading = after(reading);
        EACH(slice, SLICES) {
            if (slice == SLICES - 1) await_stage();
            const int next = (slice + 1) % SLICES;
            read_slice(&fragments[next % 2], next > 0 ? stage : shared + reading, next);
            if (slice == 0) {
                if (left > AHEAD * STEP) fetch_step(&rows, &columns, shared + filling);
                end_batch_of_copies();
                filling = after(filling);
            }
            multiply(sums, &fragments[slice % 2], stage, slice);
        }
    }
    // The store reuses the stages.
    barrier(CLK_LOCAL_MEM_FENCE);
}
