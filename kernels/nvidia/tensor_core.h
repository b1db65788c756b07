// A stage is one step of both inputs in local memory: A's tile, then B's. A step is 128 bytes of terms, and a matrix
// instruction takes a slice of it.
//
// A tile is made of lines of 128 bytes, which run as they do in global memory. If the input runs along k, line x holds
// the step's terms for that x. Otherwise the tile comes in slabs of STEP values of x, each with a line for every term.
// Terms and values of x past the input's edges are zeros.

#define LINE 128
#define ELEMENT_BYTES ((int)sizeof(Element))
#define STEP (LINE / ELEMENT_BYTES)
#define SLICE (ELEMENT_BYTES == 2 ? 16 : ELEMENT_BYTES == 16 ? 4 : 8)
#define SLICES (STEP / SLICE)

#define A_BYTES (A_LINES * LINE)
#define B_BYTES (B_LINES * LINE)
#define STAGE_BYTES (PLANES * (A_BYTES + B_BYTES))

// Where a byte of a line lies. Chunks of 16 bytes change places by the line's number, so that lanes which read down a
// tile meet different banks: one chunk of eight lines, or two chunks of four lines if they read `by_words`.
INLINE uint swizzled(uint line, uint byte, bool by_words) {
    return line * LINE + (byte ^ (by_words ? line % 4 * 32 : line % 8 * 16));
}

// Where element (x, k) lies in an input's tile.
#define A_PLACE(x, k) place_of(x, k, A_ALONG_K, A_BY_WORDS)
#define B_PLACE(x, k) place_of(x, k, B_ALONG_K, B_BY_WORDS)

INLINE uint place_of(uint x, uint k, bool along_k, bool by_words) {
    return swizzled(along_k ? x : x / STEP * STEP + k, (along_k ? k : x % STEP) * ELEMENT_BYTES, by_words);
}

// The place of (x + dx, k + dk), from that of (x, k) and that of (dx, dk), if the additions carry no bit. With a
// constant `shift`, most of it folds into the instruction's offset.
INLINE uint shifted(uint place, uint shift) {
    return (place ^ shift % LINE) + shift / LINE * LINE;
}
