// How the `tiled` family uses what loader.cl holds: directly, or through a tile in local memory. Like that file, it is
// included once for A and once for B.

#include "gemm/loader.cl"

// Element e of the vector of pass (i, j), as a Number.
INLINE Number OWN(held)(const OWN(Loader)* loader, int i, int j, int e) {
    union { LOADED all; OWN(Element) each[OWN(WIDTH)]; } vector;
    vector.all = loader->held[i][j];
    return READ(OWN(TYPE), 1, OWN(CONJUGATED), vector.each[e]);
}

#if STAGES == 0
// Element (x, k) of the block that this thread has loaded.
INLINE Number OWN(element)(const OWN(Loader)* loader, int x, int k) {
    return OWN(held)(loader, x / LOAD_X, k / LOAD_K, x % LOAD_X + k % LOAD_K);
}
#else
// The work-group loads the tile together. LOADING_THREADS are laid over it with the contiguous axis running fastest, so
// that their loads coalesce. If the tile is too small for all threads, the others repeat those loads and drop them.
#define LANES_X (OWN(SPAN_X) / LOAD_X)
#define LANES_K (OWN(SPAN_K) / LOAD_K)
#define LOADING_THREADS (LANES_X * LANES_K)
#define EXTENT (OWN(SPAN_X) * OWN(PASSES_X))

INLINE uint OWN(loading_thread)(void) {
    const uint thread = get_local_id(0);
    return LOADING_THREADS == THREADS ? thread : thread % LOADING_THREADS;
}

INLINE int OWN(first_x)(void) {
    return (OWN(ALONG_K) ? OWN(loading_thread)() / LANES_K : OWN(loading_thread)() % LANES_X) * LOAD_X;
}

INLINE int OWN(first_k)(void) {
    return (OWN(ALONG_K) ? OWN(loading_thread)() % LANES_K : OWN(loading_thread)() / LANES_X) * LOAD_K;
}

// Where row k starts. In local memory the tile is always [k][x]. PAD numbers follow the rows of each loaded vector, so
// that threads which transpose their vectors write to different banks.
INLINE uint OWN(row)(uint k) {
    return k * EXTENT + k / LOAD_K * OWN(PAD);
}

INLINE void OWN(write_tile)(const OWN(Loader)* loader, __local Number* tile) {
    if (LOADING_THREADS < THREADS && get_local_id(0) >= LOADING_THREADS) return;
    __local Number* first = tile + OWN(row)(OWN(first_k)()) + OWN(first_x)();
    EACH(i, OWN(PASSES_X)) EACH(j, OWN(PASSES_K)) EACH(part, OWN(WIDTH) / OWN(WRITE_WIDTH)) {
        __local Number* target = first + OWN(row)(j * OWN(SPAN_K)) + i * OWN(SPAN_X);
        INDEXABLE(OWN(WRITE_WIDTH)) vector;
        EACH(e, OWN(WRITE_WIDTH)) vector.each[e] = OWN(held)(loader, i, j, part * OWN(WRITE_WIDTH) + e);
        *(__local NUMBERS(OWN(WRITE_WIDTH))*)(target + part * (OWN(ALONG_K) ? EXTENT : OWN(WRITE_WIDTH))) = vector.all;
    }
}
#endif
#undef OWN
