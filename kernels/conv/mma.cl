// The mma family's loader of windows. Copies are at least a word long, so it takes one of two inputs:
//
//   B_ALONG_K  blocks of B_WIDTH channels, as blocks.cl leaves them. A block counts as one channel, and is one copy.
//   otherwise  windows that are the pixels of the input as they lie. A copy is B_WIDTH of them.
//
// Either way, neighbouring work-items take neighbouring pixels. Past the last window, the last is read again.

#define BLOCK (B_ALONG_K ? B_WIDTH : 1)
#define B_PASSES ((B_LINES + SPAN - 1) / SPAN)

typedef struct {
    __global const Element* origin;
    Windows of;
    Part windows[B_PASSES];
    int next, k_left;
    uint line, place;
} B_Loader;

INLINE B_Loader B_loader(const Input* input, int top, int extent) {
    const uint line = B_ALONG_K ? member() % SPAN : member() / LANES;
    const uint along = (B_ALONG_K ? member() / SPAN : member() % LANES) * B_WIDTH;
    const int x = X_OF(line) + (B_ALONG_K ? 0 : along), k = K_OF(line) + (B_ALONG_K ? along : 0);
    B_Loader loader;
    loader.origin = input->origin;
    loader.of = input->windows;
    EACH(pass, B_PASSES) {
        const int last = input->size_x - B_WIDTH / BLOCK;
        loader.windows[pass] = window_at(&loader.of, min(top + x + X_OF(pass * SPAN), last));
    }
    loader.next = (uint)(input->first_k + k) / BLOCK;
    loader.k_left = input->size_k - k;
    loader.line = line;
    loader.place = B_PLACE(x, k);
    return loader;
}

INLINE void B_fetch(B_Loader* loader, __local char* tile) {
    EACH(pass, B_PASSES) {
        const int x = X_OF(pass * SPAN), k = K_OF(pass * SPAN);
        const Part term = term_of(&loader->of, loader->next + k);
        if ((pass + 1) * SPAN > B_LINES && pass * SPAN + loader->line >= B_LINES) continue;
        __local char* target = tile + shifted(loader->place, B_PLACE(x, k));
        __global const Element* plane = loader->origin + (long)term.offset * BLOCK;
        __global const Element* source = plane + (long)loader->windows[pass].offset * BLOCK;
        const bool inside = k < loader->k_left & is_in_image(&loader->of, &loader->windows[pass], &term);
        // The next taps read the same pixels again.
        if (HAS_TAPS) COPY_AND_CACHE(B_PACK_BYTES, target, source, inside);
        else COPY_OR_ZERO(B_PACK_BYTES, target, source, inside);
    }
    loader->next += STEP / BLOCK;
    loader->k_left -= STEP;
}
