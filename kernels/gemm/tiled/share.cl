// Lets a work-group fetch an input's tile together, and share it in local memory. Joined once for A and once for B.
//
// Work-items are laid over the tile with the contiguous axis running fastest, so that their loads coalesce. The shared
// tile is always [k][x], with rows PITCH apart.

#define LANES_X (OWN(SPAN_X) / PACK_X)
#define LANES_K (OWN(SPAN_K) / PACK_K)

INLINE int OWN(first_x)(void) {
    const uint thread = get_local_id(0);
    return (OWN(ALONG_K) ? thread / LANES_K : thread % LANES_X) * PACK_X;
}

INLINE int OWN(first_k)(void) {
    const uint thread = get_local_id(0);
    return (OWN(ALONG_K) ? thread % LANES_K : thread / LANES_X) * PACK_K;
}

INLINE void OWN(share)(const OWN(Loader)* loader, __local float* tile) {
    __local float* first = tile + OWN(first_k)() * OWN(PITCH) + OWN(first_x)();
    EACH(i, OWN(PASSES_X)) EACH(j, OWN(PASSES_K)) {
        __local float* target = first + j * OWN(SPAN_K) * OWN(PITCH) + i * OWN(SPAN_X);
        if (OWN(ALONG_K)) {
            EACH(e, OWN(WIDTH)) target[e * OWN(PITCH)] = loader->held[i][j].each[e];
        } else {
            *(__local FLOATS(OWN(WIDTH))*)target = loader->held[i][j].all;
        }
    }
}
