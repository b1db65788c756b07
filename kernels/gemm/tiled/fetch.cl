// The loader of a matrix.

typedef struct {
    __global const Element* next[OWN(PASSES_X)];
    long stride_k;
    ELEMENTS(OWN(WIDTH)) held[OWN(PASSES_X)][OWN(PASSES_K)];
} OWN(Loader);

INLINE ELEMENTS(OWN(WIDTH)) OWN(load)(const OWN(Loader)* loader, int i, int j) {
    return *(__global const ELEMENTS(OWN(WIDTH))*)(loader->next[i] + PASS_K(j) * loader->stride_k);
}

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
