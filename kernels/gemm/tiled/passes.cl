// A loader brings one step of an input from global memory into registers. Its parts are joined once for A and once for
// B: OWN(name) is A_name or B_name.
//
// A work-item holds PASSES_X x PASSES_K packs, SPAN_X and SPAN_K apart. A pack is WIDTH elements along the axis that is
// contiguous in memory: k if ALONG_K, else x. The plan allows a WIDTH above 1 only where every pack is aligned and
// lies wholly inside or outside the matrix; with a WIDTH of 1, any strides work.
//
// Edges cost the main loop nothing. Past the last x, the last one is read again, and feeds sums that are never stored.
// The part-filled step comes first, padded with zeros, so every later step is whole.
//
//   Loader                                    has the packs in `held`, not yet widened, which would wait for the load
//   fetch_first(loader, input, x, k, depth)   fetches `depth` terms, for the work-item whose first element is (x, k)
//   fetch_next(loader)                        fetches the next step

#define PACK_X (OWN(ALONG_K) ? 1 : OWN(WIDTH))
#define PACK_K (OWN(ALONG_K) ? OWN(WIDTH) : 1)

// How far pass j is from a work-item's first term. The slices take turns at the terms, TURN at a time.
#define PASS_K(j) ((j) * OWN(SPAN_K) / TURN * TURN * SLICES + (j) * OWN(SPAN_K) % TURN)
