// Copies one step of an input from global memory into its tile. Joined once for A and once for B: OWN(name) is A_name
// or B_name.
//
// A copy is a pack of WIDTH elements along the contiguous axis. The plan allows a WIDTH above 1 only where every pack
// is aligned and lies wholly inside or outside the matrix; with a WIDTH of 1, any strides work. The work-group covers
// SPAN lines in a pass.

#define LANES (STEP / OWN(WIDTH))
#define SPAN (THREADS / LANES)

// The first element of a line.
#define X_OF(line) (OWN(ALONG_K) ? (line) : (line) / STEP * STEP)
#define K_OF(line) (OWN(ALONG_K) ? 0 : (line) % STEP)

typedef struct {
    __global const Element* next;
    long stride_x, stride_k;
    // From this work-item's first pack to the edges.
    int x_left, k_left;
    uint place;
} OWN(Loader);

// A loader for `extent` values of x, from `top` on.
INLINE OWN(Loader) OWN(loader)(const Input* input, int top, int extent) {
    const uint line = member() / LANES, along = member() % LANES * OWN(WIDTH);
    const int x = X_OF(line) + (OWN(ALONG_K) ? 0 : along), k = K_OF(line) + (OWN(ALONG_K) ? along : 0);
    const long stride_x = OWN(WIDTH) > 1 && !OWN(ALONG_K) ? 1 : input->stride_x;
    const long stride_k = OWN(WIDTH) > 1 && OWN(ALONG_K) ? 1 : input->stride_k;
    const OWN(Loader) loader = {
        input->origin + (top + x) * stride_x + k * stride_k, stride_x, stride_k,
        min(extent, input->size_x - top) - x, input->size_k - k, OWN(PLACE)(x, k),
    };
    return loader;
}

INLINE void OWN(fetch)(OWN(Loader)* loader, __local char* tile) {
    EACH(pass, (OWN(LINES) + SPAN - 1) / SPAN) {
        const int x = X_OF(pass * SPAN), k = K_OF(pass * SPAN);
        if ((pass + 1) * SPAN <= OWN(LINES) || pass * SPAN + member() / LANES < OWN(LINES)) {
            COPY_OR_ZERO(OWN(PACK_BYTES), tile + shifted(loader->place, OWN(PLACE)(x, k)),
                         loader->next + x * loader->stride_x + k * loader->stride_k,
                         x < loader->x_left & k < loader->k_left);
        }
    }
    loader->next += STEP * loader->stride_k;
    loader->k_left -= STEP;
}
