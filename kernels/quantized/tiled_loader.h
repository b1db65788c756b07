// The `tiled` family's loader of quantized weights, with the contract of gemm/tiled_loader.cl. It holds them as they
// are stored, and decodes them on their way into local memory.
//
// A load is one quarter's share of STEP_K values of k in one row. Four neighbouring threads take the four quarters.

#include "quantized/row.h"

#define STEP_K (BLOCK_K < BLOCK ? BLOCK_K : BLOCK)
#define STEPS (BLOCK_K / STEP_K)
#define LOADS (4 * TILE_N * STEPS)

typedef struct {
    __global const uchar* rows[B_PASSES_X];
    uint row_k;
    // The values of k that it holds.
    uint first_k, size_k;
    Quarter held[B_PASSES_X];
} B_Loader;

// This thread's load in a pass. If there are too few for all threads, the others repeat the last and drop it.
INLINE uint load_number(int pass) {
    const uint number = get_local_id(0) + pass * THREADS;
    return LOADS % THREADS == 0 ? number : min(number, (uint)LOADS - 1);
}

#define QUARTER_OF(pass) (load_number(pass) % 4)
#define X_OF(pass) (load_number(pass) / 4 % TILE_N)
#define K_OF(pass) (STEPS == 1 ? 0 : load_number(pass) / (4 * TILE_N) * STEP_K)

// `B_load_first` takes the tile's corner, and finds each thread's place itself.
#define B_first_x() 0
#define B_first_k() 0

INLINE void load_quarters(B_Loader* loader) {
    EACH(pass, B_PASSES_X) {
        const uint block = min(loader->first_k + K_OF(pass), loader->row_k - 1) / BLOCK;
        const Quarter quarter = QUARTER_AT(__global, loader->rows[pass], loader->row_k, block, QUARTER_OF(pass));
        loader->held[pass] = quarter;
    }
}

INLINE void B_load_first(B_Loader* loader, const Input* input, int x, int unused, int residue) {
    EACH(pass, B_PASSES_X) loader->rows[pass] = row_at(input, x + X_OF(pass));
    loader->row_k = input->row_k;
    loader->first_k = input->first_k;
    loader->size_k = residue;
    load_quarters(loader);
}

INLINE void B_load_next(B_Loader* loader) {
    loader->first_k += loader->size_k;
    loader->size_k = BLOCK_K;
    load_quarters(loader);
}

// Where row k starts. The padding spreads the four quarters over the banks.
INLINE uint B_row(uint k) {
    return k * (TILE_N + B_PAD);
}

INLINE void B_write_tile(const B_Loader* loader, __local Number* tile) {
    EACH(pass, B_PASSES_X) EACH(step, STEP_K / 8) {
        const uint t = QUARTER_OF(pass);
        const uint first_pair = STEP_K == BLOCK ? 0 : loader->first_k % BLOCK / STEP_K * (STEP_K / 8);
        const float2 pair = weight_pair(&loader->held[pass], t, first_pair + step, 1);
        const bool is_inside = STEPS == 1 || K_OF(pass) < loader->size_k;
        if (load_number(pass) != get_local_id(0) + pass * THREADS) continue;
        __local Number* target = tile + B_row(K_OF(pass) + 8 * step + 2 * t) + X_OF(pass);
        target[0] = is_inside ? pair.x : 0;
        target[B_row(1)] = is_inside ? pair.y : 0;
    }
}
