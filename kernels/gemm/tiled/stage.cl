// A stage is one k step of both inputs in local memory: A's tile, then B's. The main loop places the barriers.

#define B_START (TILE_K * A_PITCH)
#define STAGE_SIZE (TILE_K * (A_PITCH + B_PITCH))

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

INLINE void fill_stage(__local float* stage, const Loaders* loaders) {
    A_share(&loaders->a, stage);
    B_share(&loaders->b, stage + B_START);
}

INLINE void read_fragments(Fragments* fragments, __local const float* stage, Position own, int k) {
    __local const float* a = stage + k * A_PITCH + own.m;
    __local const float* b = stage + B_START + k * B_PITCH + own.n;
    EACH(i, RUNS_M) fragments->a[i].all = *(__local const Vector*)(a + i * RUN_PITCH_M);
    EACH(j, RUNS_N) fragments->b[j].all = *(__local const Vector*)(b + j * RUN_PITCH_N);
}
