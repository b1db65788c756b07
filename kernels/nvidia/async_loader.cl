// The loader of one input with `cp.async`. It is included once for each such input: OWN(name) is A_name or B_name. The
// family says how many COPIERS share the work, and which COPIER this thread is.
//
//   loader(input, top, extent)  a Loader for `extent` values of x, from `top` on
//   copy_tile(loader, tile)     starts to copy the next BLOCK_K values of k into local memory
//
// A copy is a vector of WIDTH elements along the contiguous axis. The plan allows a WIDTH above 1 only where every
// vector is aligned and lies wholly inside or outside the matrix. With a WIDTH of 1, any strides work.

#include "nvidia/ptx/cp_async.h"

// LANES threads cover a line, and so the copiers cover SPAN lines in a pass.
#define LANES (BLOCK_K / OWN(WIDTH))
#define SPAN (COPIERS / LANES)

// The first element of a line.
#define X_OF(line) (OWN(ALONG_K) ? (line) : (line) / BLOCK_K * BLOCK_K)
#define K_OF(line) (OWN(ALONG_K) ? 0 : (line) % BLOCK_K)

#if OWN(IM2COL)
// Implicit GEMM. `cp.async` moves at least 4 bytes, so the input is one of three kinds:
//
//   NHWC        a copy is WIDTH channels of one pixel, and neighbouring threads take neighbouring channels.
//   IN_BLOCKS   blocks of WIDTH channels, as conv/channel_blocks.cl leaves NCHW. A block is one copy, and counts as one
//               channel. Neighbouring threads take neighbouring pixels.
//   otherwise   the NCHW input of a pointwise convolution. A copy is WIDTH pixels.
//
// Past the last pixel, the last is read again.
#define IN_BLOCKS (OWN(ALONG_K) && !CHANNELS_LAST)
#define CHANNELS (IN_BLOCKS ? OWN(WIDTH) : 1)
#define PASSES ((OWN(LINES) + SPAN - 1) / SPAN)

typedef struct {
    __global const Element* origin;
    Im2col of;
    Im2colIndex pixels[PASSES];
    int next, k_left;
    uint line, offset;
} OWN(Loader);

INLINE OWN(Loader) OWN(loader)(const Input* input, int top, int extent) {
    const uint line = IN_BLOCKS ? COPIER % SPAN : COPIER / LANES;
    const uint along = (IN_BLOCKS ? COPIER / SPAN : COPIER % LANES) * OWN(WIDTH);
    const int x = X_OF(line) + (OWN(ALONG_K) ? 0 : along), k = K_OF(line) + (OWN(ALONG_K) ? along : 0);
    OWN(Loader) loader;
    loader.origin = ELEMENTS_OF(Element, input);
    loader.of = input->im2col;
    EACH(pass, PASSES) {
        const int last = input->size_x - (OWN(ALONG_K) ? 1 : OWN(WIDTH));
        loader.pixels[pass] = pixel_at(&loader.of, min(top + x + X_OF(pass * SPAN), last));
    }
    loader.next = (uint)(input->first_k + k) / CHANNELS;
    loader.k_left = input->size_k - k;
    loader.line = line;
    loader.offset = OWN(OFFSET)(x, k);
    return loader;
}

INLINE void OWN(copy_tile)(OWN(Loader)* loader, __local char* tile) {
    EACH(pass, PASSES) {
        const int x = X_OF(pass * SPAN), k = K_OF(pass * SPAN);
        const Im2colIndex tap = tap_at(&loader->of, loader->next + k);
        if ((pass + 1) * SPAN > OWN(LINES) && pass * SPAN + loader->line >= OWN(LINES)) continue;
        __local char* target = tile + shifted(loader->offset, OWN(OFFSET)(x, k));
        __global const Element* plane = loader->origin + (long)tap.offset * CHANNELS;
        __global const Element* source = plane + (long)loader->pixels[pass].offset * CHANNELS;
        const bool inside = k < loader->k_left & is_in_image(&loader->of, &loader->pixels[pass], &tap);
        // The next taps read the same pixels again.
        if (HAS_TAPS) CP_ASYNC_CACHED(OWN(COPY_BYTES), target, source, inside);
        else CP_ASYNC(OWN(COPY_BYTES), target, source, inside);
    }
    loader->next += BLOCK_K / CHANNELS;
    loader->k_left -= BLOCK_K;
}
#else
typedef struct {
    __global const Element* next;
    long stride_x, stride_k;
    // From this thread's first copy to the edges.
    int x_left, k_left;
    uint offset;
} OWN(Loader);

INLINE OWN(Loader) OWN(loader)(const Input* input, int top, int extent) {
    const uint line = COPIER / LANES, along = COPIER % LANES * OWN(WIDTH);
    const int x = X_OF(line) + (OWN(ALONG_K) ? 0 : along), k = K_OF(line) + (OWN(ALONG_K) ? along : 0);
    const long stride_x = OWN(WIDTH) > 1 && !OWN(ALONG_K) ? 1 : input->stride_x;
    const long stride_k = OWN(WIDTH) > 1 && OWN(ALONG_K) ? 1 : input->stride_k;
    const OWN(Loader) loader = {
        ELEMENTS_OF(Element, input) + (top + x) * stride_x + k * stride_k, stride_x, stride_k,
        min(extent, input->size_x - top) - x, input->size_k - k, OWN(OFFSET)(x, k),
    };
    return loader;
}

INLINE void OWN(copy_tile)(OWN(Loader)* loader, __local char* tile) {
    EACH(pass, (OWN(LINES) + SPAN - 1) / SPAN) {
        const int x = X_OF(pass * SPAN), k = K_OF(pass * SPAN);
        if ((pass + 1) * SPAN <= OWN(LINES) || pass * SPAN + COPIER / LANES < OWN(LINES)) {
            CP_ASYNC(OWN(COPY_BYTES), tile + shifted(loader->offset, OWN(OFFSET)(x, k)),
                     loader->next + x * loader->stride_x + k * loader->stride_k,
                     x < loader->x_left & k < loader->k_left);
        }
    }
    loader->next += BLOCK_K * loader->stride_k;
    loader->k_left -= BLOCK_K;
}
#endif
