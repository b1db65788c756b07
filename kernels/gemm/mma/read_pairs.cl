// Reads a warp's fragments of one slice, for WARP_SIDE values of x from `top` on. This takes any tile of complex
// doubles, whose two parts become a lane's two words. A slice is every second term, so that lanes meet different banks.

INLINE void OWN(read)(Word fragments[][2], __local const char* tile, int top, int slice) {
    const uint place = OWN(PLACE)(top + lane() / 4, lane() % 4 * SLICES);
    EACH(i, OWN(WARP_SIDE) / 8) {
        const Number pair = *(__local const Number*)(tile + shifted(place, OWN(PLACE)(i * 8, slice)));
        fragments[i][0] = pair.x;
        fragments[i][1] = pair.y;
    }
}
