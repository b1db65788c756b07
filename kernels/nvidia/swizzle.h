// Tensor cores read local memory in lines of 128 bytes.

#define LINE 128

// The 128-byte swizzle, which avoids bank conflicts among lanes that read down a tile. It permutes a line's chunks of
// 16 bytes by the line's number modulo 8. For lanes that read `by_words`, it permutes pairs of chunks, modulo 4.
INLINE uint swizzled(uint line, uint byte, bool by_words) {
    return line * LINE + (byte ^ (by_words ? line % 4 * 32 : line % 8 * 16));
}

// The offset of (x + dx, k + dk), from that of (x, k) and that of (dx, dk), if the additions carry no bit. With a
// constant `shift`, most of it folds into the instruction's immediate.
INLINE uint shifted(uint offset, uint shift) {
    return (offset ^ shift % LINE) + shift / LINE * LINE;
}
