// The maps of A and B, and of C if the copy engine writes it. Every work-group writes its own to scratch at the
// start of every launch. That spares a launch, and no map outlives its operands.

#define INPUT_TYPE (ROUNDS_TO_TF32 ? MAP_TYPE_TF32 : ELEMENT_BYTES == 2 ? MAP_TYPE_16_BITS : MAP_TYPE_32_BITS)
#define RESULT_TYPE (sizeof(Result) == 2 ? MAP_TYPE_16_BITS : MAP_TYPE_32_BITS)

// An axis of one element may have any stride, which the engine would refuse.
INLINE ulong stride_in_bytes(uint length, long stride, uint element_bytes) {
    return length > 1 ? stride * element_bytes : 0;
}

// A box is a whole tile if the input runs along k, and otherwise a slab.
INLINE Tensor input_tensor(const Input* input, uint items, long stride_item, bool along_k, uint tile_lines) {
    const uint length = along_k ? input->size_k : input->size_x, lines = along_k ? input->size_x : input->size_k;
    const Tensor tensor = {
        (ulong)input->origin, length, lines, PLANES * items,
        stride_in_bytes(lines, along_k ? input->stride_x : input->stride_k, ELEMENT_BYTES),
        stride_in_bytes(PLANES * items, stride_item, ELEMENT_BYTES),
        STEP, along_k ? tile_lines : STEP,
    };
    return tensor;
}

// A box of results is 16 rows, as a warp holds them, by BOX_COLUMNS. Its lines run as those of C do.
#define BOX_COLUMNS (LINE / (int)sizeof(Result))
#define RESULT_LINE (C_BY_COLUMNS ? 16 * (int)sizeof(Result) : LINE)

INLINE Tensor output_tensor(const Output* c, uint items, long stride_item) {
    const uint length = C_BY_COLUMNS ? c->size_m : c->size_n, lines = C_BY_COLUMNS ? c->size_n : c->size_m;
    const Tensor tensor = {
        (ulong)c->origin, length, lines, items,
        stride_in_bytes(lines, C_BY_COLUMNS ? c->stride_n : c->stride_m, sizeof(Result)),
        stride_in_bytes(items, stride_item, sizeof(Result)),
        RESULT_LINE / sizeof(Result), BOX_BYTES / RESULT_LINE,
    };
    return tensor;
}

// A whole warp writes one map.
#define WRITE_MAP(map, draft, type, line, tensor) \
    do { \
        (draft)->words[lane()] = 0; \
        warp_barrier(); \
        if (lane() == 0) DESCRIBE(draft, type, line, tensor); \
        warp_barrier(); \
        release_map(map, draft); \
        acquire_map(map); \
    } while (0)
