// The main loop of `wgmma`'s consumers, for each kind of arithmetic. `rows` is the byte offset of the warp group's
// first row in A's tile.

INLINE void fence_accumulators(Accumulators* acc) {
    EACH_VECTOR(i, j) EACH(e, VECTOR_N) FENCE_OPERAND(acc->at[i][j].each[e]);
}

// The tensor cores see what `cp.async` has written only after a fence.
INLINE uint wait_for_stage(__local Shared* shared, PipelineState* state) {
    const uint stage = consumer_wait(&shared->pipeline, state);
    if (IS_IMPLICIT) fence_async_proxy();
    return stage;
}

#if A_IN_REGISTERS
// A lane's words of A for one stage: two values of k for each step and row.
typedef struct {
    uint at[MMA_STEPS][THREAD_M][2];
} Words;

// The upper half of a warp reads its two values of k in the other order, which avoids bank conflicts if A is M-major.
INLINE void read_words(Words* words, __local const char* tile) {
    const bool is_upper = !A_ALONG_K && lane() >= WARP / 2;
    const uint offsets[2] = {A_OFFSET(thread_corner().m, lane() % 4 + 4 * is_upper),
                             A_OFFSET(thread_corner().m, lane() % 4 + 4 * !is_upper)};
    EACH(step, MMA_STEPS) EACH(i, THREAD_M) {
        const uint shift = A_OFFSET(ROW_OF(i), step * MMA_K);
        const uint first = *(__local const uint*)(tile + shifted(offsets[0], shift));
        const uint second = *(__local const uint*)(tile + shifted(offsets[1], shift));
        words->at[step][i][0] = is_upper ? second : first;
        words->at[step][i][1] = is_upper ? first : second;
    }
}

// The words must be in their registers before `wgmma_fence`.
INLINE void fence_words(Words* words) {
    EACH(step, MMA_STEPS) EACH(i, THREAD_M) EACH(e, 2) asm volatile("" : "+r"(words->at[step][i][e]) :: "memory");
}

// Issues the `wgmma` instructions for one stage. They add to `acc` if `accumulates`, and otherwise overwrite it.
INLINE void multiply_stage(Accumulators* acc, const Words* a, __local const char* b, bool accumulates) {
    EACH(step, MMA_STEPS) EACH(block, M64_BLOCKS) {
        const uint *upper = a->at[step][2 * block], *lower = a->at[step][2 * block + 1];
        const uint4 fragment = LITERAL(uint4)(upper[0], lower[0], upper[1], lower[1]);
        WGMMA_FROM_REGISTERS(acc->at[2 * block], acc->at[2 * block + 1], accumulates || step > 0, fragment,
                             descriptor(b + B_OFFSET(0, step * MMA_K)));
    }
}
#else
// The same with A in local memory.
INLINE void multiply_stage(Accumulators* acc, __local const char* a, __local const char* b, bool accumulates) {
    EACH(step, MMA_STEPS) EACH(block, M64_BLOCKS) {
        WGMMA(acc->at[2 * block], acc->at[2 * block + 1], accumulates || step > 0,
              a + A_OFFSET(block * 64, step * MMA_K), b + B_OFFSET(0, step * MMA_K), !A_ALONG_K, !B_ALONG_K);
    }
}
#endif

#if TF32X3
// repack.cl gives a float outside `fits_tf32x3` a low part of NaN. That spoils a whole row or column of the result, so
// it is enough to look at one row and one column.
INLINE bool needs_fma_fallback(const Accumulators* partial, bool fits) {
    bool needs = !fits;
    EACH(j, VECTORS_N) needs |= isunordered(partial->at[0][j].each[0], partial->at[0][j].each[1]);
    EACH(i, THREAD_M) needs |= isnan(partial->at[i][0].each[0]);
    return any_lane(needs);
}
#if A_IN_REGISTERS

// Cuts A's words into high and low parts, and returns whether all of them `fits_tf32x3`, but for NaNs. Tensor cores
// leave the FMA units idle, so those do the rounding, by Veltkamp's method. Just under a power of two it may miss the
// nearest tf32, which costs a term one more rounding error.
INLINE bool split_words(Words* high, Words* low) {
    float largest = 0;
    uint least = UINT_MAX;
    EACH(step, MMA_STEPS) EACH(i, THREAD_M) EACH(e, 2) {
        const float value = as_float(high->at[step][i][e]), nearest = fma(value, -0x1p13f, value * (0x1p13f + 1));
        // Without its sign and less one, a zero is the largest of all.
        largest = fmax(largest, fabs(value)), least = min(least, 2 * as_uint(value) - 1);
        high->at[step][i][e] = as_uint(nearest), low->at[step][i][e] = as_uint(value - nearest);
    }
    fence_words(high), fence_words(low);
    return largest <= LARGEST_TF32X3 && least >= 2 * as_uint(LEAST_TF32X3) - 1;
}
#endif
#endif

#if B_PLANES == 2
// Tensor cores truncate what they accumulate. So they sum only one stage, with the small products first, and the FMA
// units add that to `acc`. Any other warp group on the compute unit can use the tensor cores meanwhile. Nothing
// orders them.
INLINE void main_loop(Accumulators* acc, __local Shared* shared, PipelineState* state, int size_k, uint rows) {
    UNROLL_BY(1) for (int k = 0; k < size_k; k += BLOCK_K) {
        const uint stage = wait_for_stage(shared, state);
        __local const char *a = shared->stages[stage], *b = a + B_START;
#if A_IN_REGISTERS
        Words words[2], *high = &words[0], *low = &words[1];
        read_words(high, a);
        const bool fits = split_words(high, low);
#else
        __local const char *high = a + rows, *low = high + A_BYTES;
        const bool fits = true;
#endif
        Accumulators partial;
        wgmma_fence();
        multiply_stage(&partial, low, b, false);
        multiply_stage(&partial, high, b + B_BYTES, true);
        multiply_stage(&partial, high, b, true);
        wgmma_commit();
        WGMMA_WAIT(0);
        fence_accumulators(&partial);
#if TF32X3
        if (needs_fma_fallback(&partial, fits)) {
            accumulate_with_fma(acc, a, (1 << MMA_STEPS) - 1);
            warp_barrier();
            consumer_release(&shared->pipeline, stage);
            continue;
        }
#endif
        consumer_release(&shared->pipeline, stage);
        EACH_VECTOR(i, j) acc->at[i][j].all += partial.at[i][j].all;
    }
}
#elif PROMOTES
// Tensor cores keep only 14 bits of a sum of 8-bit floats. So they sum one stage of one block of 64 rows, and the FMA
// units add that to `acc`, while the other warp groups use the tensor cores.
INLINE void main_loop(Accumulators* acc, __local Shared* shared, PipelineState* state, int size_k, uint rows) {
    UNROLL_BY(1) for (int k = 0; k < size_k; k += BLOCK_K) {
        const uint stage = wait_for_stage(shared, state);
        __local const char *a = shared->stages[stage] + rows, *b = shared->stages[stage] + A_BYTES;
        EACH(block, M64_BLOCKS) {
            VectorN partial[2][VECTORS_N];
            wgmma_fence();
            EACH(step, MMA_STEPS) {
                WGMMA(partial[0], partial[1], step > 0, a + A_OFFSET(block * 64, step * MMA_K),
                      b + B_OFFSET(0, step * MMA_K), false, false);
            }
            wgmma_commit();
            WGMMA_WAIT(0);
            if (block == M64_BLOCKS - 1) consumer_release(&shared->pipeline, stage);
            EACH(i, 2) EACH(j, VECTORS_N) EACH(e, VECTOR_N) FENCE_OPERAND(partial[i][j].each[e]);
            EACH(i, 2) EACH(j, VECTORS_N) acc->at[2 * block + i][j].all += partial[i][j].all;
        }
    }
}
#elif A_IN_REGISTERS
// Tensor cores transpose only 16-bit elements. So an M-major A of floats passes through registers, which a warp group
// fills while the others use the tensor cores.
INLINE void main_loop(Accumulators* acc, __local Shared* shared, PipelineState* state, int size_k, uint rows) {
    fence_accumulators(acc);
    UNROLL_BY(1) for (int k = 0; k < size_k; k += BLOCK_K) {
        const uint stage = wait_for_stage(shared, state);
        Words words;
        read_words(&words, shared->stages[stage]);
        fence_words(&words);
        wgmma_fence();
        multiply_stage(acc, &words, shared->stages[stage] + B_START, true);
        wgmma_commit();
        WGMMA_WAIT(0);
        mbarrier_arrive_if(&shared->pipeline.empty[stage], lane() == 0);
    }
    fence_accumulators(acc);
}
#else
// To keep the tensor cores busy, each iteration issues its own instructions and then waits only for those of the
// iteration before. `wgmma` reads its stage asynchronously, and TMA must not refill it until then. So the stage that
// an iteration releases is the previous one.
INLINE void main_loop(Accumulators* acc, __local Shared* shared, PipelineState* state, int size_k, uint rows) {
    uint previous = 0;
    fence_accumulators(acc);
    UNROLL_BY(1) for (int k = 0; k < size_k; k += BLOCK_K) {
        const uint stage = wait_for_stage(shared, state);
        wgmma_fence();
        multiply_stage(acc, shared->stages[stage] + rows, shared->stages[stage] + A_BYTES, true);
        wgmma_commit();
        WGMMA_WAIT(1);
        if (k > 0) consumer_release(&shared->pipeline, previous);
        previous = stage;
    }
    if (PINGPONG) pass_turn();
    WGMMA_WAIT(0);
    fence_accumulators(acc);
    if (size_k > 0) consumer_release(&shared->pipeline, previous);
}
#endif
