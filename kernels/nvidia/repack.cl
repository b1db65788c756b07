// A launch before the GEMM, for inputs that its loaders cannot take as they lie. It copies them to scratch, K-major,
// in rows of `pitch` elements that are padded with zeros. Any strides work.
//
// For 3xTF32 in `wgmma`, the copy holds the high parts of every batch entry, and then the low parts. A float outside
// `fits_tf32x3` gets a low part of NaN, which marks every accumulator that it enters.

// A work-group copies a patch of PATCH values of x by PATCH chunks of 16 bytes.
#define PATCH 32
#define REPACKERS 256
#define CHUNK (16 / ELEMENT_BYTES)
#define PASSES (PATCH * PATCH / REPACKERS)

typedef struct {
    __global Element* origin;
    long plane_stride;
    int pitch;
} Copy;

INLINE uint bits_at(const Input* input, __global const Element* first, int k, int e) {
    if (k + e >= input->size_k) return 0;
    __global const Element* element = first + e * input->stride_k;
    if (ELEMENT_BYTES == 1) return *(__global const uchar*)element;
    return ELEMENT_BYTES == 2 ? *(__global const ushort*)element : *(__global const uint*)element;
}

INLINE uint gather_word(const Input* input, __global const Element* first, int k, int word) {
    uint bits = 0;
    EACH(e, CHUNK / 4) bits |= bits_at(input, first, k, word * CHUNK / 4 + e) << 8 * ELEMENT_BYTES * e;
    return bits;
}

// The chunk that starts at element (x, k).
INLINE uint4 gather_chunk(const Input* input, int x, int k, bool is_aligned) {
    __global const Element* first = ELEMENTS_OF(Element, input) + x * input->stride_x + k * input->stride_k;
    if (x >= input->size_x || k >= input->size_k) return 0;
    if (is_aligned) return *(__global const uint4*)first;
#define WORD(i) gather_word(input, first, k, i)
    return LITERAL(uint4)(WORD(0), WORD(1), WORD(2), WORD(3));
}

INLINE void put_chunk(__global Element* target, long plane_stride, uint4 chunk) {
#if B_PLANES == 2
#define LOW(bits) (fits_tf32x3(bits) ? low_part(bits) : as_uint(NAN))
#define EACH_WORD(part) LITERAL(uint4)(part(chunk.x), part(chunk.y), part(chunk.z), part(chunk.w))
    *(__global uint4*)(target + plane_stride) = EACH_WORD(LOW);
    chunk = EACH_WORD(to_high_plane);
#endif
    *(__global uint4*)target = chunk;
}

// Patches and lanes both follow the input's own order. Across it, a warp takes eight values of x by four chunks, so
// that it reads and writes whole sectors.
INLINE void repack_patch(const Input* input, const Copy* copy, uint patch, uint patches, bool along_k, bool aligned) {
    const uint thread = get_local_id(0), down = (uint)(input->size_x - 1) / PATCH + 1, across = patches / down;
    const int top = (along_k ? patch / across : patch % down) * PATCH;
    const int left = (along_k ? patch % across : patch / down) * PATCH;
    const int x = top + (along_k ? thread / PATCH : thread / WARP % 4 * 8 + thread % 8);
    const int k = (left + (along_k ? thread % PATCH : thread / (4 * WARP) * 4 + thread / 8 % 4)) * CHUNK;
    const int step_x = along_k ? REPACKERS / PATCH : 0, step_k = along_k ? 0 : REPACKERS / PATCH * CHUNK;
    uint4 chunks[PASSES];
    EACH(i, PASSES) chunks[i] = gather_chunk(input, x + i * step_x, k + i * step_k, aligned);
    EACH(i, PASSES) {
        const long row = x + i * step_x, column = k + i * step_k;
        if (row < input->size_x && column < copy->pitch) {
            put_chunk(copy->origin + row * copy->pitch + column, copy->plane_stride, chunks[i]);
        }
    }
}

// The first patches are A's, one batch entry after another, and the rest B's. An input that stays where it is has none.
// There is a work-group for each, except in a nested GEMM, which should end soon if it is not live.
KERNEL_OF(REPACKERS)
void repack(GEMM_PARAMETERS, __global Element* scratch, int batch, int pitch,
            long a_copy, uint a_patches, long b_copy, uint b_patches) {
    uint patch = get_group_id(0);
#if NESTED
    if (IS_LIVE(0)) UNROLL_BY(1) for (; patch < batch * (a_patches + b_patches); patch += get_num_groups(0))
#endif
    if (A_REPACKED && patch < batch * a_patches) {
        const long entry = patch / a_patches, size = (long)m * pitch;
        const Input input = INPUT_A(entry, 0, k);
        const Copy copy = {scratch + a_copy + entry * size, batch * size, pitch};
        repack_patch(&input, &copy, patch % a_patches, a_patches, A_SOURCE_ALONG_K, A_SOURCE_IN_CHUNKS);
    } else if (B_REPACKED) {
        const uint rest = patch - batch * a_patches;
        const long entry = rest / b_patches, size = (long)n * pitch;
        const Input input = INPUT_B(entry, 0, k);
        const Copy copy = {scratch + b_copy + entry * size, batch * size, pitch};
        repack_patch(&input, &copy, rest % b_patches, b_patches, B_SOURCE_ALONG_K, B_SOURCE_IN_CHUNKS);
    }
}
