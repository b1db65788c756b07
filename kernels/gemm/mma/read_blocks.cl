// Reads a warp's fragments of one slice, for WARP_SIDE values of x from `top` on, 16 at a time. This takes a tile that
// runs along k, or one of 16-bit elements.

INLINE void OWN(read)(Word fragments[][2], __local const char* tile, int top, int slice) {
    // The blocks arrive in the order in which `mma` wants their registers, which differs between its inputs.
    const uint block = lane() / 8, row = lane() % 8;
    const uint x = (OWN(IS_FIRST) ? block % 2 : block / 2) * 8, k = (OWN(IS_FIRST) ? block / 2 : block % 2) * SLICE / 2;
    const uint place = OWN(ALONG_K) ? OWN(PLACE)(top + x + row, k) : OWN(PLACE)(top + x, k + row);
    EACH(i, OWN(WARP_SIDE) / 16) {
        const uint4 words = read_blocks(tile + shifted(place, OWN(PLACE)(i * 16, slice * SLICE)), !OWN(ALONG_K));
        fragments[2 * i][0] = words.x;
        fragments[2 * i][1] = OWN(IS_FIRST) ? words.z : words.y;
        fragments[2 * i + 1][0] = OWN(IS_FIRST) ? words.y : words.z;
        fragments[2 * i + 1][1] = words.w;
    }
}
