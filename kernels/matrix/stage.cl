// Fills one input's part of a stage, with the bits of its elements. It is included once for A and once for B: OWN(name)
// is A_name or B_name.
//
// In local memory, an input is slabs that are PITCH bytes apart. A slab has SLAB_BYTES of k for each x in turn, so
// neighbouring lanes read neighbouring addresses.
//
// A thread loads RUN consecutive values of k for each of its x, and writes them as one vector. If the input is not
// K-major, it thereby transposes them in registers.

#include "gemm/loader.cl"

#define RUN OWN(RUN_K)
#define RUN_VECTOR ELEMENTS(OWN(TYPE), RUN)
#define LANES_X (OWN(SPAN_X) / LOAD_X)
#define LANES_K (BLOCK_K / RUN)

// The threads are laid over the tile with the contiguous axis running fastest, so that their loads coalesce.
INLINE int OWN(first_x)(void) {
    return (OWN(ALONG_K) ? math_thread() / LANES_K : math_thread() % LANES_X) * LOAD_X;
}

INLINE int OWN(first_k)(void) {
    return (OWN(ALONG_K) ? math_thread() % LANES_K : math_thread() / LANES_X) * RUN;
}

INLINE void OWN(write_tile)(const OWN(Loader)* loader, __local uchar* tile) {
    const uint byte = OWN(first_k)() * sizeof(OWN(Element));
    __local uchar* first = tile + byte / SLAB_BYTES * OWN(PITCH) + OWN(first_x)() * SLAB_BYTES + byte % SLAB_BYTES;
    EACH(i, OWN(PASSES_X)) EACH(x, LOAD_X) {
        union { RUN_VECTOR all; OWN(Element) each[RUN]; } run;
        EACH(k, RUN) {
            union { LOADED all; OWN(Element) each[OWN(WIDTH)]; } vector;
            vector.all = loader->held[i][k / LOAD_K];
            run.each[k] = vector.each[x + k % LOAD_K];
        }
        *(__local RUN_VECTOR*)(first + (i * OWN(SPAN_X) + x) * SLAB_BYTES) = run.all;
    }
}
#undef OWN
