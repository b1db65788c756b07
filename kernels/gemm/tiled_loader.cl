// Lets a work-group fetch an input's tile together, and share it in local memory. Joined once for A and once for B.
//
// FETCHERS work-items are laid over the tile with the contiguous axis running fastest, so that their loads coalesce. If
// the tile is too small for the whole group, the others repeat those loads and drop them.

#define LANES_X (OWN(SPAN_X) / PACK_X)
#define LANES_K (OWN(SPAN_K) / PACK_K)
#define FETCHERS (LANES_X * LANES_K)
#define EXTENT (OWN(SPAN_X) * OWN(PASSES_X))

INLINE uint OWN(fetcher)(void) {
    const uint thread = get_local_id(0);
    return FETCHERS == THREADS ? thread : thread % FETCHERS;
}

INLINE int OWN(first_x)(void) {
    return (OWN(ALONG_K) ? OWN(fetcher)() / LANES_K : OWN(fetcher)() % LANES_X) * PACK_X;
}

INLINE int OWN(first_k)(void) {
    return (OWN(ALONG_K) ? OWN(fetcher)() % LANES_K : OWN(fetcher)() / LANES_X) * PACK_K;
}

// Where term k starts. The shared tile is always [k][x]. A gap of PAD follows the rows of each pack, so that work-items
// which transpose their packs write to different banks.
INLINE uint OWN(row)(uint k) {
    return k * EXTENT + k / PACK_K * OWN(PAD);
}

INLINE void OWN(share)(const OWN(Loader)* loader, __local Number* tile) {
    if (FETCHERS < THREADS && get_local_id(0) >= FETCHERS) return;
    __local Number* first = tile + OWN(row)(OWN(first_k)()) + OWN(first_x)();
    EACH(i, OWN(PASSES_X)) EACH(j, OWN(PASSES_K)) EACH(part, OWN(WIDTH) / OWN(SHARE_WIDTH)) {
        __local Number* target = first + OWN(row)(j * OWN(SPAN_K)) + i * OWN(SPAN_X);
        PACK(OWN(SHARE_WIDTH)) run;
        EACH(e, OWN(SHARE_WIDTH)) run.each[e] = OWN(held)(loader, i, j, part * OWN(SHARE_WIDTH) + e);
        *(__local NUMBERS(OWN(SHARE_WIDTH))*)(target + part * (OWN(ALONG_K) ? EXTENT : OWN(SHARE_WIDTH))) = run.all;
    }
}
