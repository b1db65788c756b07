// The main loop of `qwgmma`, for nvidia/quantized.cl. With many rows of A, scaling every group's sums would take longer
// than the tensor cores do. So each weight is decoded in `f32`, and rounded once to the type of A.
//
// For `f16`, a row's weights are first multiplied by its factor, so that they neither overflow nor become subnormal.

#include "nvidia/ptx/wgmma.h"
#include "nvidia/pipeline.h"

// The mbarriers end the local memory.
#define PIPELINE(shared) ((__local Pipeline*)((shared) + SHARED_BYTES) - 1)
#define PRODUCER_REGISTERS 56

// The producer warp group does all its work here, and does not return.
INLINE void start_pipeline(const Source* activations, const Source* weights, const Input* b, __local char* shared) {
    if (get_local_id(0) == 0) init_pipeline(PIPELINE(shared), COPIERS, CONSUMERS / WARP);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (warp() >= CONSUMERS / WARP) {
#if CONSUMER_REGISTERS
        SHRINK_REGISTERS(PRODUCER_REGISTERS);
#endif
        PipelineState state = {0, 0};
        UNROLL_BY(1) for (int done = 0; done < b->size_k; done += BLOCK_K) {
            const uint stage = producer_acquire(PIPELINE(shared), &state);
            copy_stage(shared + stage * STAGE_BYTES, activations, weights, b, done);
            mbarrier_arrive_after_copies(&PIPELINE(shared)->full[stage]);
        }
        asm volatile("cp.async.wait_all; exit;" ::: "memory");
    }
#if CONSUMER_REGISTERS
    GROW_REGISTERS(CONSUMER_REGISTERS);
#endif
}

// A code of up to 7 bits is put in the mantissa of 128, and the min takes that away again, so a weight costs one FMA.
// With no min of its own that is exact. Otherwise it errs by 2^-17 of the scale.
INLINE float2 decode_pair(const Quarter* quarter, uint p, float factor) {
    if (ZERO_POINT == 128) return weight_pair(quarter, lane() % 4, p, factor);
    const uint codes = codes_of(quarter, lane() % 4, p / 2), selector = 0x3400 + (p % 2 << 9);
    const float2 group = scale_and_min(quarter->header, p / 2) * factor;
    const uint2 biased = LITERAL(uint2)(permute_bytes(as_uint(128.0f), codes, selector),
                                        permute_bytes(as_uint(128.0f), codes, selector + 0x100));
    return fma(as_float2(biased), (float2)(group.x), (float2)(fma(-128.0f - ZERO_POINT, group.x, group.y)));
}

#define CONVERT_PAIR(type) "cvt.rn." TEXT(type) "x2.f32 %0, %2, %1;"

INLINE uint rounded(float2 pair) {
    uint halves;
    asm(CONVERT_PAIR(MMA_TYPE) : "=r"(halves) : "f"(pair.x), "f"(pair.y));
    return halves;
}

// Each block is decoded while the tensor cores multiply the one before it. So they are done with the `previous` stage
// only after this one's first block, and that stage is released then. SLICE_BLOCKS is at least 2, or the next
// stage would overwrite `pairs` while they are being read.
INLINE void multiply_stage(Fragments* fragments, __local const char* stage, Place own, const float factors[LANE_ROWS],
                           __local Mbarrier* previous, bool has_previous) {
    Quarter quarters[SLICE_BLOCKS][LANE_ROWS];
    EACH(index, SLICE_BLOCKS) EACH(r, LANE_ROWS) quarters[index][r] = read_quarter(stage, own, r, index);
    __local const char* activations = stage + activation_offset(0, own.block * BLOCK);
    EACH(index, SLICE_BLOCKS) {
        uint pairs[LANE_ROWS][4];
        EACH(r, LANE_ROWS) EACH(p, 4) pairs[r][p] = rounded(decode_pair(&quarters[index][r], p, factors[r]));
        EACH(r, LANE_ROWS) EACH(p, 4) asm volatile("" : "+r"(pairs[r][p]) :: "memory");
        wgmma_fence();
        EACH(second, 2) EACH(r, LANE_ROWS / 2) {
            const uint *upper = pairs[2 * r] + 2 * second, *lower = pairs[2 * r + 1] + 2 * second;
            const uint4 a = LITERAL(uint4)(upper[0], lower[0], upper[1], lower[1]);
            WGMMA_FROM_REGISTERS(fragments->at[2 * r], fragments->at[2 * r + 1], true, a,
                                 descriptor(activations) + activation_offset(0, index * BLOCK + 16 * second) / 16);
        }
        wgmma_commit();
        WGMMA_WAIT(1);
        if (index == 0) mbarrier_arrive_if(previous, has_previous & lane() == 0);
    }
}

INLINE void fence_fragments(Fragments* fragments) {
    EACH_FRAGMENT(r, j) EACH(e, 2) FENCE_OPERAND(fragments->at[r][j].each[e]);
}

INLINE void accumulate(Fragments* fragments, const Source* unused, const Source* weights, const Input* b, Place own,
                       __local char* shared) {
    float factors[LANE_ROWS];
    EACH(r, LANE_ROWS) {
        __global const uchar* row = weights->origin + min((int)own.row + 8 * r, weights->rows - 1) * weights->pitch;
        factors[r] = A_IS_BF16 ? 1 : *(__global const float*)(row + FACTOR_START(b->row_k));
    }
    PipelineState state = {0, 0};
    uint previous = 0;
    fence_fragments(fragments);
    UNROLL_BY(1) for (int done = 0; done < b->size_k; done += BLOCK_K) {
        const uint stage = consumer_wait(PIPELINE(shared), &state);
        fence_async_proxy();
        multiply_stage(fragments, shared + stage * STAGE_BYTES, own, factors, &PIPELINE(shared)->empty[previous],
                       done > 0);
        previous = stage;
    }
    WGMMA_WAIT(0);
    fence_fragments(fragments);
    // The inverse of a power of two.
    EACH_FRAGMENT(r, j) fragments->at[r][j].all *= as_float(2 * as_uint(1.0f) - as_uint(factors[r]));
}
