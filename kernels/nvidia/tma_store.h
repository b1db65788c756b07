// The epilogue of `wgmma` with a TMA store.
//
// A warp leaves its results in a store buffer, a box at a time. TMA writes them to C and clips them at its edges, while
// the consumers begin the next tile. It cannot read C, so the kernel uses it only when beta is 0. In a grouped GEMM,
// the tile must also end within its group, or at the edge of C.

// A box is a warp's 16 rows by BOX_COLUMNS. Its lines run as those of C do, and have OUTPUT_LINE bytes.
#define BOX_COLUMNS (LINE / (int)sizeof(C_Element))
#define BOX_VECTORS_N (BOX_COLUMNS / VECTOR_PITCH_N)
#define OUTPUT_LINE (C_BY_COLUMNS ? 16 * (int)sizeof(C_Element) : LINE)

// A lane's two neighbouring results in one row.
typedef ELEMENTS(C_TYPE, 2) Pair;

// Past an edge of C, the epilogue inputs are read at that edge. They are as contiguous as C is.
INLINE Pair run_epilogue(const Output* c, int row, int column, VectorN acc) {
    row = min(row, c->size_m - 1);
#if C_BY_COLUMNS
    const int left = min(column, c->size_n - 1), right = min(column + 1, c->size_n - 1);
    const RESULTS(2) results = LITERAL(RESULTS(2))(RESULTS_WITHOUT_C(1, ELEMENTS, c, row, left, acc.each[0]),
                                                   RESULTS_WITHOUT_C(1, ELEMENTS, c, row, right, acc.each[1]));
#else
    const RESULTS(2) results = RESULTS_WITHOUT_C(2, ELEMENTS, c, row, min(column, c->size_n - 2), acc.all);
#endif
    return NARROW(C_TYPE, 2, results);
}

// In the swizzle of C's tensor map.
INLINE uint store_buffer_offset(uint row, uint column) {
    const uint byte = (C_BY_COLUMNS ? column * 16 + row : row * BOX_COLUMNS + column) * sizeof(C_Element);
    return byte ^ byte / LINE % (OUTPUT_LINE / 16) * 16;
}

#if C_HAS_16_BITS
// One `stmatrix` writes 16 columns. Each lane names one line of a block of 8 x 8.
INLINE void fill_store_buffer(__local char* buffer, Pair pairs[2][BOX_VECTORS_N]) {
    const uint line = lane() % 8, row = lane() / 8 % 2 * 8, column = lane() / 16 * 8;
    const uint offset = store_buffer_offset(C_BY_COLUMNS ? row : row + line, C_BY_COLUMNS ? column + line : column);
#define BOTH_ROWS(j) as_uint(pairs[0][j]), as_uint(pairs[1][j])
    EACH(j, BOX_VECTORS_N / 2) {
        const uint4 words = LITERAL(uint4)(BOTH_ROWS(2 * j), BOTH_ROWS(2 * j + 1));
        stmatrix(buffer + shifted(offset, store_buffer_offset(0, 16 * j)), words, C_BY_COLUMNS);
    }
}
#else
INLINE void fill_store_buffer(__local char* buffer, Pair pairs[2][BOX_VECTORS_N]) {
    const uint offset = store_buffer_offset(lane() / 4, lane() % 4 * VECTOR_N);
#define PLACE(Type, e) \
    *(__local Type*)(buffer + shifted(offset, store_buffer_offset(ROW_OF(i), j * VECTOR_PITCH_N + (e))))
    EACH(i, 2) EACH(j, BOX_VECTORS_N) {
        if (C_BY_COLUMNS) PLACE(C_Element, 0) = pairs[i][j].x, PLACE(C_Element, 1) = pairs[i][j].y;
        else PLACE(Pair, 0) = pairs[i][j];
    }
}
#endif

// `boxes` counts those that the warp has stored, which take turns at its STORE_BUFFERS `buffers`.
INLINE void store_with_tma(const Output* c, const Accumulators* acc, Position tile, __global const TensorMap* map,
                           __local char* buffers, uint* boxes) {
    EACH(block, M64_BLOCKS) EACH(box, (VECTORS_N + BOX_VECTORS_N - 1) / BOX_VECTORS_N) {
        // A box that would pass the tile's edge moves back, and writes some results a second time.
        const int first = min(box * BOX_VECTORS_N, VECTORS_N - BOX_VECTORS_N);
        const int top = tile.m + warp_corner().m + block * 64, left = tile.n + first * VECTOR_PITCH_N;
        Pair pairs[2][BOX_VECTORS_N];
        EACH(i, 2) EACH(j, BOX_VECTORS_N) {
            const int row = top + lane() / 4 + ROW_OF(i), column = left + lane() % 4 * VECTOR_N + j * VECTOR_PITCH_N;
            pairs[i][j] = run_epilogue(c, row, column, acc->at[2 * block + i][first + j]);
        }
        __local char* buffer = buffers + (*boxes)++ % STORE_BUFFERS * BOX_BYTES;
        TMA_STORE_WAIT(STORE_BUFFERS - 1);
        warp_barrier();
        fill_store_buffer(buffer, pairs);
        fence_async_proxy();
        warp_barrier();
        if (lane() == 0) tma_store(buffer, map, c->origin, C_BY_COLUMNS ? top : left, C_BY_COLUMNS ? left : top);
    }
}
