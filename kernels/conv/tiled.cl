// The tiled family's loader of windows. A pack is neighbouring windows, and is wider than 1 only where they are the
// pixels of the input as they lie.

typedef struct {
    __global const Element* origin;
    Windows of;
    Part windows[B_PASSES_X];
    int next;
    ELEMENTS(B_WIDTH) held[B_PASSES_X][B_PASSES_K];
} B_Loader;

// Fetches the terms of the next step that are less than `depth` from this work-item's first.
INLINE void fetch_terms(B_Loader* loader, int depth) {
    EACH(j, B_PASSES_K) {
        const Part term = term_of(&loader->of, loader->next + PASS_K(j));
        __global const Element* plane = loader->origin + term.offset;
        EACH(i, B_PASSES_X) {
            loader->held[i][j] = 0;
            if (PASS_K(j) < depth & is_in_image(&loader->of, &loader->windows[i], &term)) {
                loader->held[i][j] = *(__global const ELEMENTS(B_WIDTH)*)(plane + loader->windows[i].offset);
            }
        }
    }
}

INLINE void B_fetch_first(B_Loader* loader, const Input* input, int x, int k, int depth) {
    loader->origin = input->origin;
    loader->of = input->windows;
    EACH(i, B_PASSES_X) loader->windows[i] = window_at(&loader->of, min(x + i * B_SPAN_X, input->size_x - B_WIDTH));
    loader->next = input->first_k + k;
    fetch_terms(loader, depth - k);
    loader->next += depth;
}

INLINE void B_fetch_next(B_Loader* loader) {
    fetch_terms(loader, STEP);
    loader->next += STEP;
}
