// Reads a warp's fragments of one slice, for WARP_SIDE values of x from `top` on, a word at a time. This takes any tile
// whose elements are words.

INLINE void OWN(read)(Word fragments[][2], __local const char* tile, int top, int slice) {
    const uint place = OWN(PLACE)(top + lane() / 4, lane() % 4);
    EACH(i, OWN(WARP_SIDE) / 8) EACH(part, 2) {
        fragments[i][part] = *(__local const Word*)(tile + shifted(place, OWN(PLACE)(i * 8, slice * SLICE + part * 4)));
    }
}
