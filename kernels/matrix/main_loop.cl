// The GEMM of the families for matrix cores that are fed from registers. A vendor's file defines the instruction, and
// then includes this.
//
// A warp of WARP_SIZE threads accumulates WARP_M x WARP_N of the tile, in fragments of FRAGMENT_M x FRAGMENT_N. Of each
// fragment, a lane holds VECTOR_N neighbouring columns of row `lane % FRAGMENT_M`, so it stores them as one vector.
// The instructions keep a column in each lane, so they are given B first, and compute the transpose.
//
// A step is STEP_BYTES of k. The vendor's file defines:
//
//   FragmentA, FragmentB        a lane's share of a fragment's rows of A, or columns of B, for one step
//   read_a(first), read_b(...)  reads them from a stage, given where the first row or column starts: see stage.cl
//   multiply(a, b, acc)         returns the lane's accumulators with the step's products added

#define MATH_THREADS THREADS
#define MATH_BARRIER() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)

INLINE bool holds_accumulators(void) {
    return true;
}

INLINE uint math_thread(void) {
    return get_local_id(0);
}

INLINE Position warp_corner(void) {
    const uint warp = math_thread() / WARP_SIZE, warps_n = TILE_N / WARP_N;
    const Position corner = {warp / warps_n * WARP_M, warp % warps_n * WARP_N};
    return corner;
}

// ---- The loaders of A and B. There is no sliced-K, so SLICES is 1.

#define SLICE_K BLOCK_K

#define OWN(name) A_##name
#include "matrix/stage.cl"
#define OWN(name) B_##name
#include "matrix/stage.cl"

// ---- The main loop. Its first iteration covers `residue` values of k, and all others BLOCK_K.

// A stage is local memory for BLOCK_K values of k: A's slabs, then B's.
#define SLABS (STEPS * STEP_BYTES / SLAB_BYTES)
#define STAGE_BYTES (SLABS * (A_PITCH + B_PITCH))
#define DECLARE_SHARED(name) LOCAL_ARRAY(uint4, name, STAGES * STAGE_BYTES / sizeof(uint4), SLAB_BYTES)

INLINE void multiply_stage(Accumulators* acc, __local const uchar* stage) {
    __local const uchar* rows = stage + warp_corner().m * SLAB_BYTES;
    __local const uchar* columns = stage + SLABS * A_PITCH + warp_corner().n * SLAB_BYTES;
    EACH(step, STEPS) {
        const int slab = step * STEP_BYTES / SLAB_BYTES;
        FragmentA a[THREAD_M];
        EACH(i, THREAD_M) a[i] = read_a(rows + slab * A_PITCH + i * FRAGMENT_M * SLAB_BYTES);
        EACH(j, VECTORS_N) {
            const FragmentB b = read_b(columns + slab * B_PITCH + j * FRAGMENT_N * SLAB_BYTES);
            EACH(i, THREAD_M) acc->at[i][j].all = multiply(a[i], b, acc->at[i][j].all);
        }
    }
}

// The next tile travels from global memory while this one is multiplied. With two stages one barrier an iteration is
// enough, because a stage is refilled only after the barrier that followed its last read.
INLINE void main_loop(Accumulators* acc, const Input* a, const Input* b, Position tile, __local uint4* shared) {
    // From 1 to BLOCK_K, or 0 when k is 0.
    const int residue = a->size_k == 0 ? 0 : (uint)(a->size_k - 1) % BLOCK_K + 1;
    A_Loader rows;
    B_Loader columns;
    A_load_first(&rows, a, tile.m + A_first_x(), A_first_k(), residue);
    B_load_first(&columns, b, tile.n + B_first_x(), B_first_k(), residue);
    clear(acc);
    for (int left = a->size_k - residue, turn = 0; left >= 0; left -= BLOCK_K, turn = STAGES - 1 - turn) {
        __local uchar* stage = (__local uchar*)shared + turn * STAGE_BYTES;
        A_write_tile(&rows, stage);
        B_write_tile(&columns, stage + SLABS * A_PITCH);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (left > 0) {
            A_load_next(&rows);
            B_load_next(&columns);
        }
        multiply_stage(acc, stage);
        if (STAGES == 1) barrier(CLK_LOCAL_MEM_FENCE);
    }
}

// ---- The store: each thread writes its own accumulators, a vector at a time

#define STORE_GROUP 1
#define STORE_ROWS THREAD_M

INLINE Position first_store(void) {
    const uint lane = math_thread() % WARP_SIZE;
    const Position first = {warp_corner().m + lane % FRAGMENT_M, warp_corner().n + lane / FRAGMENT_M * VECTOR_N};
    return first;
}

INLINE void fetch_store_group(StoreVector* vectors, const Accumulators* acc, int i, int j, __local char* unused) {
    EACH(e, C_WIDTH) vectors->each[e] = acc->at[i][j * C_WIDTH / VECTOR_N].each[j * C_WIDTH % VECTOR_N + e];
}

INLINE Position store_offset(int i, int j, int v) {
    const Position offset = {i * FRAGMENT_M, j * C_WIDTH / VECTOR_N * FRAGMENT_N + j * C_WIDTH % VECTOR_N};
    return offset;
}

#include "gemm/entry_point.h"
