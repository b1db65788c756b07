// The `mma` family: tensor cores through `mma.sync`, from Ampere on, fed by a multistage pipeline of `cp.async`. Every
// thread both loads and multiplies, and there is a work-group for each job.

// ---- Which thread computes what: each warp owns WARP_M x WARP_N of the tile

#define MATH_THREADS THREADS
#define WARP_M (THREAD_M * 8)
#define ROW_OF(i) ((i) * 8)
#define MATH_BARRIER() barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE)

// After the main loop, the stages have room for one store buffer for each warp.
#define STORE_BUFFERS 1

#include "nvidia/tensor_core.h"
#include "nvidia/ptx/mma.h"

INLINE Position warp_corner(void) {
    const uint number = math_thread() / WARP, across = TILE_N / WARP_N;
    const Position corner = {number / across * WARP_M, number % across * WARP_N};
    return corner;
}

// ---- The loaders of A and B

#define COPIERS THREADS
#define COPIER math_thread()
#define A_WARP_SIDE WARP_M
#define B_WARP_SIDE WARP_N
#define A_IS_A 1
#define B_IS_A 0

#define OWN(name) A_##name
#include "nvidia/mma_loader.cl"
#define OWN(name) B_##name
#include "nvidia/mma_loader.cl"

// ---- `multiply` accumulates the fragments of one step of MMA_K

// A lane's fragments of both inputs: a pair of words for every eight values of x.
typedef struct {
    Word a[WARP_M / 8][2], b[WARP_N / 8][2];
} Fragments;

// The operands of the `mma` for block (i, j) of 16 x 8 accumulators.
#define A_OF(fragments, i) \
    LITERAL(WORDS(4))((fragments)->a[2 * (i)][0], (fragments)->a[2 * (i) + 1][0], \
                      (fragments)->a[2 * (i)][1], (fragments)->a[2 * (i) + 1][1])
#define B_OF(fragments, j) LITERAL(WORDS(2))((fragments)->b[j][0], (fragments)->b[j][1])

#if COMPLEX
// To a tensor core, (x + iy)(u + iv) is two real dot products: x * u + y * -v for the real part, and x * v + y * u for
// the imaginary part. Conjugation only changes those signs.
#define PARTS(part) LITERAL(WORDS(4))(upper[0].part, upper[1].part, lower[0].part, lower[1].part)

INLINE void multiply(Accumulators* acc, Fragments* fragments) {
    EACH(j, VECTORS_N) {
        const Word u = fragments->b[j][0], v = B_CONJUGATED ? -fragments->b[j][1] : fragments->b[j][1];
        EACH(i, WARP_M / 16) {
            Number *upper = acc->at[2 * i][j].each, *lower = acc->at[2 * i + 1][j].each;
            const WORDS(4) real = mma(A_OF(fragments, i), LITERAL(WORDS(2))(u, A_CONJUGATED ? v : -v), PARTS(x));
            const WORDS(4) imaginary = mma(A_OF(fragments, i), LITERAL(WORDS(2))(v, A_CONJUGATED ? -u : u), PARTS(y));
            upper[0] = LITERAL(Number)(real.x, imaginary.x);
            upper[1] = LITERAL(Number)(real.y, imaginary.y);
            lower[0] = LITERAL(Number)(real.z, imaginary.z);
            lower[1] = LITERAL(Number)(real.w, imaginary.w);
        }
    }
}
#else
INLINE NUMBERS(4) block_at(const Accumulators* acc, int i, int j) {
    return LITERAL(NUMBERS(4))(acc->at[2 * i][j].all, acc->at[2 * i + 1][j].all);
}

INLINE void set_block(Accumulators* acc, int i, int j, NUMBERS(4) block) {
    acc->at[2 * i][j].all = LOWER(block);
    acc->at[2 * i + 1][j].all = UPPER(block);
}

#if TF32X3
// Returns whether 3xTF32 can take the word.
INLINE bool high_and_low(Word word, Word* high, Word* low) {
    *high = high_part(word);
    *low = low_part(word);
    return fits_tf32x3(word);
}

// Returns false, and accumulates nothing, unless 3xTF32 can take all of the warp's fragments.
INLINE bool multiply(Accumulators* acc, Fragments* fragments) {
    Fragments high, low;
    bool fits = true;
    EACH(i, WARP_M / 8) EACH(e, 2) fits &= high_and_low(fragments->a[i][e], &high.a[i][e], &low.a[i][e]);
    EACH(j, WARP_N / 8) EACH(e, 2) fits &= high_and_low(fragments->b[j][e], &high.b[j][e], &low.b[j][e]);
    if (any_lane(!fits)) return false;
    // Tensor cores truncate what they accumulate. So they sum only this step, with the small products first.
    EACH(i, WARP_M / 16) EACH(j, VECTORS_N) {
        const float4 small = mma(A_OF(&high, i), B_OF(&low, j), mma(A_OF(&low, i), B_OF(&high, j), 0));
        set_block(acc, i, j, block_at(acc, i, j) + mma(A_OF(&high, i), B_OF(&high, j), small));
    }
    return true;
}
#else
INLINE void multiply(Accumulators* acc, Fragments* fragments) {
#if ROUNDS_TO_TF32
    EACH(i, WARP_M / 8) EACH(part, 2) fragments->a[i][part] = nearest_tf32(fragments->a[i][part]);
    EACH(j, WARP_N / 8) EACH(part, 2) fragments->b[j][part] = nearest_tf32(fragments->b[j][part]);
#endif
    EACH(i, WARP_M / 16) EACH(j, VECTORS_N) {
        set_block(acc, i, j, mma(A_OF(fragments, i), B_OF(fragments, j), block_at(acc, i, j)));
    }
}
#endif
#endif

// ---- The main loop
//
// Copies run AHEAD iterations before the tensor cores, through a pipeline of STAGES. Fragments are read one step ahead,
// so the wait for the next stage comes before the last step of this one.

#define DECLARE_SHARED(name) LOCAL_ARRAY(char, name, STAGES * STAGE_BYTES, LINE)

INLINE void copy_stage(A_Loader* a, B_Loader* b, __local char* stage) {
    A_copy_tile(a, stage);
    B_copy_tile(b, stage + A_BYTES);
}

INLINE void read_fragments(Fragments* fragments, __local const char* stage, int step) {
    A_read_fragments(fragments->a, stage, warp_corner().m, step);
    B_read_fragments(fragments->b, stage + A_BYTES, warp_corner().n, step);
}

// Stages are known by their byte offsets.
INLINE uint next_stage(uint stage) {
    return stage == (STAGES - 1) * STAGE_BYTES ? 0 : stage + STAGE_BYTES;
}

INLINE void wait_for_stage(void) {
    CP_ASYNC_WAIT(AHEAD - 1);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE void main_loop(Accumulators* acc, const Input* a, const Input* b, Position tile, __local char* shared) {
    A_Loader rows = A_loader(a, tile.m, TILE_M);
    B_Loader columns = B_loader(b, tile.n, TILE_N);
    EACH(stage, AHEAD) {
        if (stage * BLOCK_K < a->size_k) copy_stage(&rows, &columns, shared + stage * STAGE_BYTES);
        cp_async_commit();
    }
    clear(acc);
    wait_for_stage();
    Fragments fragments[2];
    read_fragments(&fragments[0], shared, 0);
    uint reading = 0, filling = AHEAD * STAGE_BYTES;
    UNROLL_BY(1) for (int left = a->size_k; left > 0; left -= BLOCK_K) {
        __local const char* stage = shared + reading;
        reading = next_stage(reading);
#if TF32X3
        uint steps_left_out = 0;
#endif
        EACH(step, MMA_STEPS) {
            if (step == MMA_STEPS - 1) wait_for_stage();
            const int next = (step + 1) % MMA_STEPS;
            read_fragments(&fragments[next % 2], next > 0 ? stage : shared + reading, next);
            if (step == 0) {
                if (left > AHEAD * BLOCK_K) copy_stage(&rows, &columns, shared + filling);
                cp_async_commit();
                filling = next_stage(filling);
            }
#if TF32X3
            steps_left_out |= !multiply(acc, &fragments[step % 2]) << step;
#else
            multiply(acc, &fragments[step % 2]);
#endif
        }
#if TF32X3
        accumulate_with_fma(acc, stage, steps_left_out);
#endif
    }
    // The store reuses the stages.
    barrier(CLK_LOCAL_MEM_FENCE);
}

#include "gemm/entry_point.h"
