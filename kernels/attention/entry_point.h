// The kernels around an attention family's `main_loop`. They merge its slices, and then the jobs that split a tile's
// keys (Flash-Decoding). Both are merged in the order of their indices, so every run gives the same bits.

typedef struct {
    float4 sum;
    float maximum, total;
} Partial;

INLINE void merge(Partial* into, float4 sum, float4 statistics) {
    const float maximum = fmax(into->maximum, statistics.x);
    const float own = exp2(into->maximum - maximum), other = exp2(statistics.x - maximum);
    into->sum = into->sum * own + sum * other;
    into->total = into->total * own + statistics.y * other;
    into->maximum = maximum;
}

#define EACH_CHUNK(job, row, chunk) \
    for (int item = get_local_id(0), row = item / CHUNKS, chunk = item % CHUNKS; row < (job)->rows; \
         item += THREADS, row = item / CHUNKS, chunk = item % CHUNKS)

INLINE void store_result(const Job* job, int row, int chunk, Partial all) {
    const float4 result = all.total == 0 ? (float4)(0) : all.sum * (1 / all.total);
    ((__global ELEMENTS(Y_TYPE, 4)*)ROW_OF(Y_Element, job, y, row))[chunk] = NARROW(Y_TYPE, 4, result);
}

INLINE void merge_slices(const Job* job, __local const float4* results, __global float4* partials) {
    EACH_CHUNK(job, row, chunk) {
        __local const float4* first = PARTIAL_AT(results, 0, row);
        Partial all = {first[chunk], first[CHUNKS].x, first[CHUNKS].y};
        for (int slice = 1; slice < SLICES; slice++) {
            merge(&all, PARTIAL_AT(results, slice, row)[chunk], PARTIAL_AT(results, slice, row)[CHUNKS]);
        }
        if (job->splits == 1) {
            store_result(job, row, chunk, all);
        } else {
            __global float4* slot = PARTIAL_AT(partials, (long)job->tile * job->splits + job->split, row);
            slot[chunk] = all.sum;
            if (chunk == 0) slot[CHUNKS] = LITERAL(float4)(all.maximum, all.total, 0.0f, 0.0f);
        }
    }
}

INLINE void merge_splits(const Job* job, __global const float4* partials) {
    EACH_CHUNK(job, row, chunk) {
        Partial all = {(float4)(0), NO_SCORE, 0};
        UNROLL_BY(8) for (uint split = 0; split < job->splits; split++) {
            __global const float4* slot = PARTIAL_AT(partials, (long)job->tile * job->splits + split, row);
            merge(&all, slot[chunk], slot[CHUNKS]);
        }
        store_result(job, row, chunk, all);
    }
}

KERNEL_OF(THREADS)
void attention(ATTENTION_PARAMETERS) {
    LOCAL_ARRAY(float4, shared, SHARED_VECTORS, 128);
    DECLARE_JOB(job, (uint)get_group_id(0));
    main_loop(&job, shared);
    barrier(CLK_LOCAL_MEM_FENCE);
    merge_slices(&job, shared, partials);
#if NATIVE_FENCE
    // The last of a tile's jobs to finish merges them all, and leaves the tile's counter at 0 again.
    if (job.splits == 1) return;
    __local uint* is_last = (__local uint*)shared;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        DEVICE_FENCE();
        *is_last = atomic_inc(counters + job.tile) == job.splits - 1;
        DEVICE_FENCE();
        if (*is_last) counters[job.tile] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (*is_last) merge_splits(&job, partials);
#endif
}
#if !NATIVE_FENCE

// With no fence between work-groups, the splits are merged by a second launch, with a work-group for each tile.
KERNEL_OF(THREADS)
void merge_attention(ATTENTION_PARAMETERS) {
    DECLARE_JOB(job, (uint)get_group_id(0) * (uint)splits);
    merge_splits(&job, partials);
}
#endif
