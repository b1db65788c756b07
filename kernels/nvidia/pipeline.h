// The pipeline of a warp-specialized kernel, whose producer fills STAGES of local memory for its consumer warps.
//
// Each stage has two mbarriers. `full` completes a phase when the stage's bytes have arrived, and `empty` when every
// consumer warp has released it. The producer runs as far ahead as there are empty stages.

#include "nvidia/ptx/mbarrier.h"
#include "nvidia/ptx/sm_90a.h"

typedef struct {
    Mbarrier full[STAGES], empty[STAGES];
} Pipeline;

// The stage that a thread uses next. `phase` flips whenever it wraps around to stage 0. Both last from job to job.
typedef struct {
    uint stage, phase;
} PipelineState;

INLINE void init_pipeline(__local Pipeline* pipeline, uint producer_threads, uint consumer_warps) {
    EACH(stage, STAGES) {
        mbarrier_init(&pipeline->full[stage], producer_threads);
        mbarrier_init(&pipeline->empty[stage], consumer_warps);
    }
    fence_async_proxy();
}

// Moves on to the next stage, and returns the one before.
INLINE uint advance(PipelineState* state) {
    const uint stage = state->stage;
    state->stage = stage == STAGES - 1 ? 0 : stage + 1;
    state->phase ^= stage == STAGES - 1;
    return stage;
}

// Passes over stages that another consumer takes.
INLINE void skip_stages(PipelineState* state, uint count) {
    state->phase ^= (state->stage + count) / STAGES % 2;
    state->stage = (state->stage + count) % STAGES;
}

// Waits for the release in the previous round. In the first round that passes at once.
INLINE uint producer_acquire(__local Pipeline* pipeline, PipelineState* state) {
    mbarrier_wait(&pipeline->empty[state->stage], state->phase ^ 1);
    return advance(state);
}

INLINE uint consumer_wait(__local Pipeline* pipeline, PipelineState* state) {
    mbarrier_wait(&pipeline->full[state->stage], state->phase);
    return advance(state);
}

INLINE void consumer_release(__local Pipeline* pipeline, uint stage) {
    if (lane() == 0) mbarrier_arrive(&pipeline->empty[stage]);
}
