// The loader that brings BLOCK_K values of k of one input from global memory into registers. It is included once for A
// and once for B: OWN(name) is A_name or B_name.
//
// A thread makes PASSES_X x PASSES_K loads, SPAN_X and SPAN_K apart. Each is a vector of WIDTH elements along the
// contiguous axis: k if ALONG_K, else x. The plan allows a WIDTH above 1 only where every vector is aligned and lies
// wholly inside or outside the matrix. With a WIDTH of 1, any strides work.
//
// The main loop needs no predicates. Past the last x, the last one is read again, into accumulators that are never
// stored. The residue of k comes first, padded with zeros, so every later iteration is full.
//
//   Loader                                    holds the vectors unconverted, since a conversion would wait for the load
//   load_first(loader, input, x, k, residue)  loads the residue, for the thread whose first element is (x, k)
//   load_next(loader)                         loads for the next iteration

#define LOAD_X (OWN(ALONG_K) ? 1 : OWN(WIDTH))
#define LOAD_K (OWN(ALONG_K) ? OWN(WIDTH) : 1)
#define LOADED ELEMENTS(OWN(TYPE), OWN(WIDTH))

// How far pass j is from a thread's first k. The slices take turns along k, SLICE_K values at a time.
#define PASS_K(j) ((j) * OWN(SPAN_K) / SLICE_K * SLICE_K * SLICES + (j) * OWN(SPAN_K) % SLICE_K)

#if OWN(IM2COL)
// Implicit GEMM. In NHWC a vector is channels of one pixel. In NCHW it is neighbouring output pixels, and is wider than
// 1 only for a pointwise convolution.
typedef struct {
    __global const OWN(Element)* origin;
    Im2col of;
    Im2colIndex pixels[OWN(PASSES_X)];
    int next;
    LOADED held[OWN(PASSES_X)][OWN(PASSES_K)];
} OWN(Loader);

// Loads the values of k that are less than `limit` from this thread's first, and zeros for the others.
INLINE void load_taps(OWN(Loader)* loader, int limit) {
    EACH(j, OWN(PASSES_K)) {
        const Im2colIndex tap = tap_at(&loader->of, loader->next + PASS_K(j));
        __global const OWN(Element)* plane = loader->origin + tap.offset;
        EACH(i, OWN(PASSES_X)) {
            loader->held[i][j] = 0;
            if (PASS_K(j) < limit & is_in_image(&loader->of, &loader->pixels[i], &tap)) {
                loader->held[i][j] = *(__global const LOADED*)(plane + loader->pixels[i].offset);
            }
        }
    }
}

INLINE void OWN(load_first)(OWN(Loader)* loader, const Input* input, int x, int k, int residue) {
    loader->origin = ELEMENTS_OF(OWN(Element), input);
    loader->of = input->im2col;
    EACH(i, OWN(PASSES_X)) loader->pixels[i] = pixel_at(&loader->of, min(x + i * OWN(SPAN_X), input->size_x - LOAD_X));
    loader->next = input->first_k + k;
    load_taps(loader, residue - k);
    loader->next += residue;
}

INLINE void OWN(load_next)(OWN(Loader)* loader) {
    load_taps(loader, BLOCK_K);
    loader->next += BLOCK_K;
}
#else
typedef struct {
    __global const OWN(Element)* next[OWN(PASSES_X)];
    long stride_k;
    LOADED held[OWN(PASSES_X)][OWN(PASSES_K)];
} OWN(Loader);

INLINE LOADED OWN(load)(const OWN(Loader)* loader, int i, int j) {
    return *(__global const LOADED*)(loader->next[i] + PASS_K(j) * loader->stride_k);
}

INLINE void OWN(load_first)(OWN(Loader)* loader, const Input* input, int x, int k, int residue) {
    loader->stride_k = LOAD_K > 1 ? 1 : input->stride_k;
    EACH(i, OWN(PASSES_X)) {
        const int inside = min(x + i * OWN(SPAN_X), input->size_x - LOAD_X);
        loader->next[i] =
            ELEMENTS_OF(OWN(Element), input) + inside * (LOAD_X > 1 ? 1 : input->stride_x) + k * loader->stride_k;
        EACH(j, OWN(PASSES_K)) {
            loader->held[i][j] = 0;
            if (k + PASS_K(j) < residue) loader->held[i][j] = OWN(load)(loader, i, j);
        }
        loader->next[i] += residue * loader->stride_k;
    }
}

INLINE void OWN(load_next)(OWN(Loader)* loader) {
    EACH(i, OWN(PASSES_X)) {
        EACH(j, OWN(PASSES_K)) loader->held[i][j] = OWN(load)(loader, i, j);
        loader->next[i] += BLOCK_K * loader->stride_k;
    }
}
#endif
