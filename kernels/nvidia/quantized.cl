// The `qmma` and `qwgmma` families: 16-bit activations by quantized weights, on tensor cores.
//
// A pipeline of `cp.async` brings the weights into local memory as they are stored. Each warp decodes its own rows of
// them in registers, where they are the instruction's A. The activations are its B, so a GEMV wastes only 7 of 8
// columns, and not 15 of 16 rows.
//
// A warp takes WARP_N rows of weights, and all TILE_M rows of activations. With sliced-K, SLICES groups of warps divide
// the BLOCK_K values of k in a stage.

#include "gemm/tile.h"
#include "quantized/row.h"
#include "nvidia/ptx/warp.h"
#include "nvidia/ptx/cp_async.h"
#include "nvidia/swizzle.h"
#if WHOLE_WARPS
#include "nvidia/groups.h"
#endif

#define SLICE_WARPS (TILE_N / WARP_N)
#define CONSUMERS (SLICE_WARPS * SLICES * WARP)
#define SLICE_BLOCKS (BLOCK_K / BLOCK / SLICES)

// The threads that copy are the last COPIERS: for `wgmma` a producer warp group, and otherwise all.
#if USES_WGMMA
#define COPIERS (4 * WARP)
#define THREADS (CONSUMERS + COPIERS)
#else
#define COPIERS CONSUMERS
#define THREADS CONSUMERS
#endif
#define MATH_BARRIER() NAMED_BARRIER(CONSUMERS)

// The instruction has at least eight columns. Fewer rows of A leave room for SPREAD blocks side by side.
#define COLUMNS (TILE_M * SPREAD)
#define SPREAD (TILE_M < 8 ? 8 / TILE_M : 1)

// ---- A stage: the activations in slabs of TILE_M swizzled lines, and then each row of weights as a row of BLOCK_K

#define LINE_K (LINE / 2)
#define ACTIVATION_BYTES (TILE_M * BLOCK_K * 2)

INLINE uint activation_offset(uint i, uint k) {
    return swizzled(k / LINE_K * TILE_M + i, k % LINE_K * 2, false);
}

// A stage's row has the planes of quantized/row.h with no padding.
#define LOW_IN_STAGE 0
#define HIGH_IN_STAGE LOW_BYTES(BLOCK_K)
#define SCALES_IN_STAGE (HIGH_IN_STAGE + HIGH_BYTES(BLOCK_K))
#define SUPER_IN_STAGE (SCALES_IN_STAGE + SCALES_BYTES(BLOCK_K))

// An input's rows in this tile. Those past its edge are not copied, since they reach only results that are not stored.
typedef struct {
    __global const uchar* origin;
    long pitch;
    int rows;
} Source;

// Keeps the compiler from holding every pass's address in registers from one stage to the next.
INLINE __global const uchar* opaque(__global const uchar* address) {
    ulong bits = (ulong)address;
    asm("" : "+l"(bits));
    return (__global const uchar*)bits;
}

// Copies `bytes` of each of a source's `tile_rows` rows, from byte `start` on. Only `left` of those bytes exist, and
// the others become zeros. They end within a chunk only if the plane is RAGGED. TARGET says where a row's byte goes.
//
// Eight or more LANES lie along a row. If there are threads enough, each has one row, and its addresses differ only by
// constants.
#define COPY_ROWS(source, tile_rows, start, bytes, left, RAGGED, TARGET) \
    { \
        const int lanes = LANES(tile_rows, bytes), row = copier / lanes, first = copier % lanes * CHUNK(bytes); \
        const int rows_left = min((source)->rows, tile_rows) - row, bytes_left = (left) - first; \
        __global const uchar* from = (source)->origin + row * (source)->pitch + first + (start); \
        EACH(pass, ((tile_rows) * lanes + COPIERS - 1) / COPIERS) { \
            EACH(step, (bytes) / (lanes * CHUNK(bytes))) { \
                const int down = pass * (COPIERS / lanes), along = step * lanes * CHUNK(bytes); \
                const uint to = SHARED(stage) + TARGET(row, first, down, along); \
                const int present = max(min(bytes_left - along, (int)CHUNK(bytes)), 0); \
                if (RAGGED) CP_ASYNC_PART_IF(rows_left > down, CHUNK(bytes), to, from + along, present); \
                else CP_ASYNC_IF(rows_left > down, to, from + along, bytes_left > along); \
            } \
            from = opaque(from + COPIERS / lanes * (source)->pitch); \
        } \
    }
#define CHUNK(bytes) ((bytes) < 16 ? (bytes) : 16)
#define LANES(rows, bytes) LESSER((bytes) / CHUNK(bytes), POWER_IN(COPIERS / (rows)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define POWER_IN(threads) ((threads) >= 64 ? 64 : (threads) >= 32 ? 32 : (threads) >= 16 ? 16 : 8)

// Only passes that are not whole swizzles of eight lines need addresses of their own.
#define IN_ACTIVATIONS(row, byte, down, along) \
    (TILE_M < 8 ? activation_offset(row + down, (byte + along) / 2) \
                : activation_offset(row + (uint)(down) % 8, (byte) / 2) + \
                      activation_offset((uint)(down) / 8 * 8, (along) / 2))
#define IN_WEIGHTS(row, byte, down, along) (plane + (row + down) * ROW_PITCH + byte + along)
#define COPY_PLANE(PLANE, k, RAGGED) \
    { \
        const uint plane = ACTIVATION_BYTES + PLANE##_IN_STAGE; \
        COPY_ROWS(weights, TILE_N, PLANE##_START(b->row_k) + PLANE##_BYTES(k), PLANE##_BYTES(BLOCK_K), \
                  (int)PLANE##_BYTES(k_left), RAGGED, IN_WEIGHTS) \
    }

// Starts to copy the values of k from `done` on.
INLINE void copy_stage(__local char* stage, const Source* activations, const Source* weights, const Input* b,
                       int done) {
    const uint k = b->first_k + done, copier = get_local_id(0) - (THREADS - COPIERS);
    const int k_left = min(b->size_k - done, BLOCK_K);
    COPY_PLANE(LOW, k, false)
#if HIGH_BITS
    COPY_PLANE(HIGH, k, false)
#endif
    COPY_PLANE(SCALES, k, true)
#if SUPER_BLOCKS
    COPY_PLANE(SUPER, k / SUPER_BLOCK * SUPER_BLOCK, true)
#endif
    COPY_ROWS(activations, TILE_M, 2 * (uint)done, 2 * BLOCK_K, 2 * k_left, false, IN_ACTIVATIONS)
}

// ---- A warp's accumulators, in the layout of ptx/mma.h: two rows of weights for each 16, by pairs of rows of A

#define LANE_ROWS (WARP_N / 8)
#define EACH_FRAGMENT(r, j) EACH(r, LANE_ROWS) EACH(j, COLUMNS / 8)

typedef struct {
    INDEXABLE(2) at[LANE_ROWS][COLUMNS / 8];
} Fragments;

// This thread's first row of weights in the tile, and its slice's first block in a stage.
typedef struct {
    uint row, block;
} Place;

// A plane in this thread's row r of a stage.
#define PLANE_IN(stage, PLANE, r) ((stage) + ACTIVATION_BYTES + (own.row + 8 * (r)) * ROW_PITCH + PLANE##_IN_STAGE)
#define WORD_OF(PLANE, byte, word) ((__local const uint*)(PLANE_IN(stage, PLANE, r) + (byte)))[word]

// The header of the slice's block `index` + `slot`, in row r. Only `slot` may differ between lanes. Where it does not,
// neighbouring blocks share their loads.
INLINE Header read_header(__local const char* stage, Place own, int r, int index, uint slot) {
    Header header = {0, SUPER_BLOCKS ? WORD_OF(SUPER, own.block / 8 * 4, index / 8) : 0, 0};
    if (SPREAD > 1 || SLICE_BLOCKS * SCALE_BYTES < 4) {
        header.fields = ((__local const StoredScales*)PLANE_IN(stage, SCALES, r) + own.block + slot)[index];
    } else {
        header.fields = WORD_OF(SCALES, own.block * SCALE_BYTES, index * SCALE_BYTES / 4);
        header.first = index * SCALE_BYTES % 4;
    }
    return header;
}

// This lane's quarter of the slice's block `index`, in row r.
INLINE Quarter read_quarter(__local const char* stage, Place own, int r, int index) {
#define CODES(PLANE) WORD_OF(PLANE, own.block * 4 * PLANE##_BITS, QUARTER_WORD(PLANE##_BITS, index, lane() % 4))
    const Quarter quarter = {CODES(LOW), HIGH_BITS ? CODES(HIGH) : 0, read_header(stage, own, r, index, 0)};
    return quarter;
}

// Each of these defines `start_pipeline` and `accumulate`.
#if USES_WGMMA
#include "nvidia/quantized_wgmma.h"
#else
#include "nvidia/quantized_mma.h"
#endif

// ---- The transposition through local memory, which also adds up the slices and the spread blocks. It leaves
// MATH_THREADS threads with four neighbouring columns of C each, in THREAD_M rows.

#define THREADS_ACROSS (TILE_N / VECTOR_N)
#define THREADS_DOWN (TILE_M / THREAD_M)
#define MATH_THREADS (THREADS_ACROSS * THREADS_DOWN)

// The padding spreads a warp's writes over the banks.
#define RESULT_AT(slice, i, column) ((__local float*)shared + ((slice) * COLUMNS + (i)) * (TILE_N + 4) + (column))

INLINE uint math_thread(void) {
    return get_local_id(0);
}

INLINE bool holds_accumulators(void) {
    return MATH_THREADS == CONSUMERS || math_thread() < MATH_THREADS;
}

INLINE Position first_store(void) {
    const Position first = {math_thread() / THREADS_ACROSS, math_thread() % THREADS_ACROSS * VECTOR_N};
    return first;
}

INLINE void transpose(Accumulators* acc, const Fragments* fragments, Place own, __local char* shared) {
    MATH_BARRIER();
    EACH_FRAGMENT(r, j) EACH(e, 2) {
        *RESULT_AT(own.block / SLICE_BLOCKS, 8 * j + lane() % 4 * 2 + e, own.row + 8 * r) = fragments->at[r][j].each[e];
    }
    MATH_BARRIER();
    clear(acc);
    if (holds_accumulators()) EACH(i, THREAD_M) EACH(slice, SLICES) EACH(slot, SPREAD) {
        const int row = slot * TILE_M + first_store().m + i * THREADS_DOWN;
        acc->at[i][0].all += *(__local const Vector*)RESULT_AT(slice, row, first_store().n);
    }
}

#define DECLARE_SHARED(name) LOCAL_ARRAY(char, name, SHARED_BYTES, 8 * LINE)

INLINE void main_loop(Accumulators* acc, const Input* a, const Input* b, Position tile, __local char* shared) {
    const Source activations = {ELEMENTS_OF(uchar, a) + tile.m * a->stride_x * 2, 2 * a->stride_x, a->size_x - tile.m};
    const Source weights = {row_at(b, tile.n), b->stride_x, b->size_x - tile.n};
    start_pipeline(&activations, &weights, b, shared);
    const uint own_warp = warp(), slice = SLICES == 1 ? 0 : own_warp / SLICE_WARPS;
    const Place own = {own_warp % SLICE_WARPS * WARP_N + lane() / 4, slice * SLICE_BLOCKS};
    Fragments fragments;
    EACH_FRAGMENT(r, j) fragments.at[r][j].all = 0;
    accumulate(&fragments, &activations, &weights, b, own, shared);
    transpose(acc, &fragments, own, shared);
}

// ---- The store

#define STORE_GROUP 1
#define STORE_ROWS THREAD_M

INLINE void fetch_store_group(StoreVector* vectors, const Accumulators* acc, int i, int j, __local char* unused) {
    EACH(e, C_WIDTH) vectors->each[e] = acc->at[i][0].each[j * C_WIDTH + e];
}

INLINE Position store_offset(int i, int j, int v) {
    const Position offset = {i * THREADS_DOWN, j * C_WIDTH};
    return offset;
}

#include "gemm/entry_point.h"
