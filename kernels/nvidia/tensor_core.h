// What the tensor-core families, `mma` and `wgmma`, have in common. The elements of A and B have one size.

#include "gemm/tile.h"
#include "nvidia/ptx/warp.h"
#include "nvidia/swizzle.h"
#if WHOLE_WARPS
#include "nvidia/groups.h"
#endif

// ---- The layout of local memory
//
// A stage holds one k-tile of A, and then one of B. A k-tile is BLOCK_K values of k, and so many elements span 128
// bytes. One instruction consumes MMA_K of them. As in gemm/operands.h, x is m for A and n for B.
//
// A tile is stored in lines: swizzled rows of 128 bytes, which run along the axis that is contiguous in global memory.
//
//   K-major (ALONG_K)  line x holds the BLOCK_K values of k for that x
//   MN-major           the tile is a sequence of square slabs, BLOCK_K x BLOCK_K, and each has a line for every k
//
// What lies past the end of k is zero.

typedef A_Element Element;

#define ELEMENT_BYTES ((int)sizeof(Element))
#define BLOCK_K (LINE / ELEMENT_BYTES)
#define MMA_K (ELEMENT_BYTES <= 4 ? 32 / ELEMENT_BYTES : 64 / ELEMENT_BYTES)
#define MMA_STEPS (BLOCK_K / MMA_K)

// In `wgmma`, an input that is in parts has two planes: a tile of its high parts, and then one of its low parts.
#define A_BYTES (A_LINES * LINE)
#define B_BYTES (B_LINES * LINE)
#define B_START (A_PLANES * A_BYTES)
#define STAGE_BYTES (B_START + B_PLANES * B_BYTES)

// The byte offset of element (x, k) in an input's tile.
#define A_OFFSET(x, k) tile_offset(x, k, A_ALONG_K, A_BY_WORDS)
#define B_OFFSET(x, k) tile_offset(x, k, B_ALONG_K, B_BY_WORDS)

INLINE uint tile_offset(uint x, uint k, bool along_k, bool by_words) {
    return swizzled(along_k ? x : x / BLOCK_K * BLOCK_K + k, (along_k ? k : x % BLOCK_K) * ELEMENT_BYTES, by_words);
}

// ---- Which thread computes what
//
// A warp owns blocks of 16 rows by WARP_N columns, in the accumulator layout of ptx/mma.h. The family says where they
// are: `warp_corner` is the first, and ROW_OF(i) is how far row i of a thread's accumulators lies below its first.

#define WARP_N (THREAD_N * 4)

// The producer of `wgmma` holds none, and never asks.
INLINE bool holds_accumulators(void) {
    return true;
}

INLINE uint math_thread(void) {
    return (uint)get_local_id(0) % MATH_THREADS;
}

INLINE Position warp_corner(void);

// This thread's first row and column within the tile.
INLINE Position thread_corner(void) {
    const Position corner = {warp_corner().m + lane() / 4, warp_corner().n + lane() % 4 * VECTOR_N};
    return corner;
}
#if TF32X3

#include "nvidia/tf32x3.h"
#endif
#if A_REPACKED || B_REPACKED

#include "nvidia/repack.cl"
#endif

// ---- The store, for gemm/store.h
//
// Tensor cores leave each lane with pairs of accumulators, and storing those would write parts of many sectors. So a
// warp first passes them through a store buffer in local memory, in boxes of 16 rows by BOX_N. Its lanes then lie along
// the rows of C, or down its columns if C_BY_COLUMNS, and their stores coalesce.

#define BOX_BYTES (16 * LINE)

// A lane's vectors in a box, and the lanes that cover one of its rows.
#define BOX_VECTORS (16 * BOX_N / WARP / C_WIDTH)
#define ROW_LANES (BOX_N / C_WIDTH)

// Few registers are left beside the accumulators.
#define LARGEST_GROUP (sizeof(ELEMENTS(C_TYPE, C_WIDTH)) == 16 ? 2 : 4)
#define STORE_GROUP (BOX_VECTORS < LARGEST_GROUP ? BOX_VECTORS : LARGEST_GROUP)
#define BOX_GROUPS (BOX_VECTORS / STORE_GROUP)
#define STORE_ROWS (THREAD_M / 2)

// The swizzle must keep a lane's pair of accumulators together.
INLINE uint box_offset(uint row, uint column) {
    return swizzled(row, column * sizeof(Number), !C_BY_COLUMNS || sizeof(Vector) > 16);
}

INLINE Position first_in_box(void) {
    const Position by_rows = {lane() / ROW_LANES, lane() % ROW_LANES * C_WIDTH};
    const Position by_columns = {lane() % 16, lane() / 16};
    return C_BY_COLUMNS ? by_columns : by_rows;
}

// How far a lane's vector v is from its first.
INLINE Position vector_in_box(int v) {
    const Position offset = {C_BY_COLUMNS ? 0 : v * (WARP / ROW_LANES), C_BY_COLUMNS ? v * (WARP / 16) : 0};
    return offset;
}

INLINE Position first_store(void) {
    const Position first = {warp_corner().m + first_in_box().m, warp_corner().n + first_in_box().n};
    return first;
}

INLINE Position store_offset(int block, int group, int v) {
    const Position within = vector_in_box(group % BOX_GROUPS * STORE_GROUP + v);
    const Position offset = {ROW_OF(2 * block) + within.m, group / BOX_GROUPS * BOX_N + within.n};
    return offset;
}

INLINE void fill_box(__local char* buffer, const Accumulators* acc, int block, int box) {
    const uint pair = box_offset(lane() / 4, lane() % 4 * VECTOR_N);
    warp_barrier();
    EACH(i, 2) EACH(j, BOX_N / VECTOR_PITCH_N) {
        *(__local Vector*)(buffer + shifted(pair, box_offset(ROW_OF(i), j * VECTOR_PITCH_N))) =
            acc->at[2 * block + i][box * BOX_N / VECTOR_PITCH_N + j].all;
    }
    warp_barrier();
}

// `shared` has room for STORE_BUFFERS boxes of each warp.
INLINE void fetch_store_group(StoreVector* vectors, const Accumulators* acc, int block, int group,
                              __local char* shared) {
    __local char* buffer = shared + math_thread() / WARP * STORE_BUFFERS * BOX_BYTES;
    if (group % BOX_GROUPS == 0) fill_box(buffer, acc, block, group / BOX_GROUPS);
    const uint first = box_offset(first_in_box().m, first_in_box().n);
    EACH(v, STORE_GROUP) {
        const Position offset = vector_in_box(group % BOX_GROUPS * STORE_GROUP + v);
        vectors[v].all = *(__local const NUMBERS(C_WIDTH)*)(buffer + shifted(first, box_offset(offset.m, offset.n)));
    }
}

// The start of an `asm` statement that stores operands from %2 on.
#define STORE_IF(type, operands) \
    "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global." type " [%1], " operands "; }" \
    :: "r"((uint)wanted), "l"((ulong)target)

typedef ELEMENTS(C_TYPE, C_WIDTH) Stored;

// A store under a predicate, which the compiler cannot turn into a branch.
INLINE void store_if(bool wanted, __global Stored* target, Stored value) {
    union { Stored all; ushort half_word; uint words[4]; } bits;
    bits.all = value;
    const uint* words = bits.words;
    if (sizeof(Stored) == 2) asm volatile(STORE_IF("b16", "%2"), "h"(bits.half_word));
    if (sizeof(Stored) == 4) asm volatile(STORE_IF("b32", "%2"), "r"(words[0]));
    if (sizeof(Stored) == 8) asm volatile(STORE_IF("v2.b32", "{%2, %3}"), "r"(words[0]), "r"(words[1]));
    if (sizeof(Stored) == 16) {
        asm volatile(STORE_IF("v4.b32", "{%2, %3, %4, %5}"),
                     "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]));
    }
}
