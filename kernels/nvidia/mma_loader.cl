// The `mma` family's loader of one input. It is included once for A and once for B: OWN(name) is A_name or B_name.

#include "nvidia/async_loader.cl"

// Reads a warp's fragments of one step, for WARP_SIDE values of x from `top` on.
INLINE void OWN(read_fragments)(Word fragments[][2], __local const char* tile, int top, int step) {
#if COMPLEX
    // The two parts of an element become a lane's two words. A step takes every second k, which avoids bank conflicts.
    const uint offset = OWN(OFFSET)(top + lane() / 4, lane() % 4 * MMA_STEPS);
    EACH(i, OWN(WARP_SIDE) / 8) {
        const Number pair = *(__local const Number*)(tile + shifted(offset, OWN(OFFSET)(i * 8, step)));
        fragments[i][0] = pair.x;
        fragments[i][1] = pair.y;
    }
#elif OWN(BY_WORDS)
    // `ldmatrix` takes no doubles, and transposes only 16-bit elements. So these are read a word at a time.
    const uint offset = OWN(OFFSET)(top + lane() / 4, lane() % 4);
    EACH(i, OWN(WARP_SIDE) / 8) EACH(part, 2) {
        fragments[i][part] =
            *(__local const Word*)(tile + shifted(offset, OWN(OFFSET)(i * 8, step * MMA_K + part * 4)));
    }
#else
    // One `ldmatrix` covers 16 values of x. Its blocks arrive in the order of `mma`'s registers, which differs between
    // A and B.
    const uint block = lane() / 8, row = lane() % 8;
    const uint x = (OWN(IS_A) ? block % 2 : block / 2) * 8, k = (OWN(IS_A) ? block / 2 : block % 2) * MMA_K / 2;
    const uint offset = OWN(ALONG_K) ? OWN(OFFSET)(top + x + row, k) : OWN(OFFSET)(top + x, k + row);
    EACH(i, OWN(WARP_SIDE) / 16) {
        const uint4 words = ldmatrix(tile + shifted(offset, OWN(OFFSET)(i * 16, step * MMA_K)), !OWN(ALONG_K));
        fragments[2 * i][0] = words.x;
        fragments[2 * i][1] = OWN(IS_A) ? words.z : words.y;
        fragments[2 * i + 1][0] = OWN(IS_A) ? words.y : words.z;
        fragments[2 * i + 1][1] = words.w;
    }
#endif
}
#undef OWN
