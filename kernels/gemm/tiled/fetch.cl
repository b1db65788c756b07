// Brings one step of an input from global memory into registers. Joined once for A and once for B: OWN(name) is A_name
// or B_name.
//
// A work-item holds PASSES_X x PASSES_K packs, SPAN_X and SPAN_K apart. A pack is WIDTH elements along the axis that is
// contiguous in memory: k if ALONG_K, else x. The plan allows a WIDTH above 1 only where every pack is aligned and
// lies wholly inside or outside the matrix; with a WIDTH of 1, any strides work.
//
// Edges cost the main loop nothing. Past the last x, the last one is read again, and feeds sums that are never stored.
// The part-filled step comes first, padded with zeros, so every later step is whole.

#define PACK_X (OWN(ALONG_K) ? 1 : OWN(WIDTH))
#define PACK_K (OWN(ALONG_K) ? OWN(WIDTH) : 1)

// How far pass j is from a work-item's first term. The slices take turns at the terms, TURN at a time.
#define PASS_K(j) ((j) * OWN(SPAN_K) / TURN * TURN * SLICES + (j) * OWN(SPAN_K) % TURN)

typedef struct {
    __global const Element* next[OWN(PASSES_X)];
    long stride_k;
    // Not yet widened, because that would wait for the load.
    ELEMENTS(OWN(WIDTH)) held[OWN(PASSES_X)][OWN(PASSES_K)];
} OWN(Loader);

INLINE ELEMENTS(OWN(WIDTH)) OWN(load)(const OWN(Loader)* loader, int i, int j) {
    return *(__global const ELEMENTS(OWN(WIDTH))*)(loader->next[i] + PASS_K(j) * loader->stride_k);
}

// Fetches the first step, of `depth` terms, for the work-item whose first element is (x, k).
INLINE void OWN(fetch_first)(OWN(Loader)* loader, const Input* input, int x, int k, int depth) {
    loader->stride_k = PACK_K > 1 ? 1 : input->stride_k;
    EACH(i, OWN(PASSES_X)) {
        const int inside = min(x + i * OWN(SPAN_X), input->size_x - PACK_X);
        loader->next[i] = input->origin + inside * (PACK_X > 1 ? 1 : input->stride_x) + k * loader->stride_k;
        EACH(j, OWN(PASSES_K)) {
            loader->held[i][j] = 0;
            if (k + PASS_K(j) < depth) loader->held[i][j] = OWN(load)(loader, i, j);
        }
        loader->next[i] += depth * loader->stride_k;
    }
}

INLINE void OWN(fetch_next)(OWN(Loader)* loader) {
    EACH(i, OWN(PASSES_X)) {
        EACH(j, OWN(PASSES_K)) loader->held[i][j] = OWN(load)(loader, i, j);
        loader->next[i] += STEP * loader->stride_k;
    }
}

// Element e of the pack of pass (i, j).
INLINE Number OWN(held)(const OWN(Loader)* loader, int i, int j, int e) {
    union { ELEMENTS(OWN(WIDTH)) all; Element each[OWN(WIDTH)]; } pack;
    pack.all = loader->held[i][j];
    return READ(1, OWN(CONJUGATED), pack.each[e]);
}

// Element (x, k) of a loader whose packs touch each other.
INLINE Number OWN(element)(const OWN(Loader)* loader, int x, int k) {
    return OWN(held)(loader, x / PACK_X, k / PACK_K, x % PACK_X + k % PACK_K);
}
