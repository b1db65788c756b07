// A stage is one step of both inputs in local memory: A's tile, then B's. The main loop places the barriers.

#define STAGE_SIZE (A_SIZE + B_SIZE)

typedef struct {
    A_Loader a;
    B_Loader b;
} Loaders;

INLINE void fetch_first(Loaders* loaders, const Input* a, const Input* b, Position tile, int depth) {
    A_fetch_first(&loaders->a, a, tile.m + A_first_x(), A_first_k(), depth);
    B_fetch_first(&loaders->b, b, tile.n + B_first_x(), B_first_k(), depth);
}

INLINE void fetch_next(Loaders* loaders) {
    A_fetch_next(&loaders->a);
    B_fetch_next(&loaders->b);
}

INLINE void fill_stage(__local Number* stage, const Loaders* loaders) {
    A_share(&loaders->a, stage);
    B_share(&loaders->b, stage + A_SIZE);
}

// Reads term k of this slice's part of the step.
INLINE void read_fragments(Fragments* fragments, __local const Number* stage, Position own, int k) {
    __local const Number* a = stage + A_row(slice() * TILE_K) + own.m + A_row(k);
    __local const Number* b = stage + A_SIZE + B_row(slice() * TILE_K) + own.n + B_row(k);
    EACH(i, RUNS_M) fragments->a[i].all = *(__local const NUMBERS(VECTOR_M)*)(a + i * RUN_PITCH_M);
    EACH(j, RUNS_N) fragments->b[j].all = *(__local const NUMBERS(VECTOR_N)*)(b + j * RUN_PITCH_N);
}
