// Split-K, for the tiles of a last wave that would leave part of the device idle. Where k is too long for tensor cores
// to accumulate accurately, it is for all tiles.
//
// A job is what a work-group computes at one time. The first `whole_tiles` tiles are one job each. Each of the other
// `split_tiles` is `splits` jobs, which cover `split_size` values of k each, or what is left for the last.
//
// Such a job yields partial accumulators, and has a slot for them in `partials`. The reduction adds the slots in the
// order of their indices, regardless of which job finished first. So every run gives the same bits.
#define SPLIT_K_PARAMETERS uint whole_tiles, uint split_tiles, uint splits, int split_size, __global Partial* partials

typedef struct {
    uint tile, split;
    int first_k, size_k;
    bool is_whole;
} Job;

INLINE Job job_of(uint tile, bool is_whole, uint split, int k, int split_size) {
    const int first_k = is_whole ? 0 : split * split_size;
    const Job job = {tile, is_whole ? 0 : split, first_k, is_whole ? k : min(split_size, k - first_k), is_whole};
    return job;
}

// The whole tiles come first, so that the short jobs fill the gaps at the end. Neighbouring jobs take the same range
// of k in different tiles, and so share their inputs in the cache.
INLINE Job job_at(uint number, int k, uint whole_tiles, uint split_tiles, int split_size) {
    const bool is_whole = number < whole_tiles;
    const uint tile = is_whole ? number : whole_tiles + (number - whole_tiles) % split_tiles;
    return job_of(tile, is_whole, is_whole ? 0 : (number - whole_tiles) / split_tiles, k, split_size);
}

#define JOB_AT(number) job_at(number, k, whole_tiles, split_tiles, split_size)

// The split-K fixup, which every math thread must call after a job. It is true if `acc` then holds the complete tile,
// which this work-group must store. `is_last` points to a word of local memory.
#define FIXUP(job, acc, is_last) \
    ((job).is_whole || REDUCE_PARTIALS(acc, ((job).tile - whole_tiles) * splits, (job).split, is_last))

// A slot is made of Partials. With PAIRED_ROWS, the vectors of two rows make one, for wider loads and stores.
#if PAIRED_ROWS
typedef NUMBERS(4) Partial;
#define PARTIAL_AT(acc, i, j) LITERAL(Partial)((acc)->at[2 * (i)][j].all, (acc)->at[2 * (i) + 1][j].all)
#define ADD_PARTIAL(acc, i, j, partial) \
    (acc)->at[2 * (i)][j].all += LOWER(partial), (acc)->at[2 * (i) + 1][j].all += UPPER(partial)
#else
typedef Vector Partial;
#define PARTIAL_AT(acc, i, j) (acc)->at[i][j].all
#define ADD_PARTIAL(acc, i, j, partial) (acc)->at[i][j].all += partial
#endif
#define PARTIAL_ROWS (int)(sizeof(Partial) / sizeof(Vector))
#define EACH_PARTIAL(i, j) EACH(i, THREAD_M / PARTIAL_ROWS) EACH(j, VECTORS_N)
#define SLOT (THREAD_M / PARTIAL_ROWS * VECTORS_N * MATH_THREADS)

// This thread's first partial in slot `index`.
INLINE __global Partial* slot_at(__global Partial* partials, uint index) {
    return partials + (long)index * SLOT + math_thread();
}

INLINE void save_partials(__global Partial* slot, const Accumulators* acc) {
    if (holds_accumulators()) EACH_PARTIAL(i, j) slot[(i * VECTORS_N + j) * MATH_THREADS] = PARTIAL_AT(acc, i, j);
}

#if HAS_DEVICE_FENCE
// Sets `acc` to the sum of `count` slots that are `stride` apart. SLOTS_AT_ONCE keeps enough loads in flight.
INLINE void add_partials(Accumulators* acc, __global const Partial* slot, uint count, uint stride) {
    clear(acc);
    if (!holds_accumulators()) return;
    UNROLL_BY(SLOTS_AT_ONCE) for (uint added = 0; added < count; added++, slot += (long)stride * SLOT) {
        EACH_PARTIAL(i, j) {
            const Partial partial = slot[(i * VECTORS_N + j) * MATH_THREADS];
            ADD_PARTIAL(acc, i, j, partial);
        }
    }
}

// The reduction runs within the launch, as a tree with FAN_IN children to a node. A work-group saves its partials and
// increments its node's counter. The one that arrives last adds up the node's slots and goes on to the parent. The
// others are done, so no work-group ever waits for another.
//
// `counters` holds a zero for each slot, and does again when the launch ends.
#define COUNTER_PARAMETERS , __global uint* counters
#define REDUCE_PARTIALS(acc, first_slot, split, is_last) \
    reduce_partials(acc, partials, counters, first_slot, split, splits, is_last)
#if !NATIVE_FENCE

// Makes this work-group's writes visible to all others. The device's atomics do that, so only the compiler is held
// back.
#define DEVICE_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

// Returns whether this work-group has reached the root, and so holds the complete tile.
INLINE bool reduce_partials(Accumulators* acc, __global Partial* partials, __global uint* counters, uint first_slot,
                            uint split, uint splits, __local uint* is_last) {
    for (uint stride = 1; stride < splits; stride *= FAN_IN) {
        const uint first_child = split / (stride * FAN_IN) * (stride * FAN_IN);
        const uint children = min((uint)FAN_IN, (splits - first_child - 1) / stride + 1);
        save_partials(slot_at(partials, first_slot + split), acc);
        MATH_BARRIER();
        if (get_local_id(0) == 0) {
            // A node uses the counter of its second child's slot, which no other node at any level has as its second.
            __global uint* counter = counters + first_slot + first_child + stride;
            DEVICE_FENCE();
            *is_last = children == 1 || atomic_inc(counter) == children - 1;
            DEVICE_FENCE();
            if (*is_last && children > 1) *counter = 0;
        }
        MATH_BARRIER();
        if (!*is_last) return false;
        add_partials(acc, slot_at(partials, first_slot + first_child), children, stride);
        split = first_child;
    }
    return true;
}
#else
// The device has no fence between work-groups, so the reduction is a second launch. A thread of the family must store
// its own accumulators. Exports show the kernel's name, `gather`.
#define COUNTER_PARAMETERS
#define REDUCE_PARTIALS(acc, first_slot, split, is_last) \
    (save_partials(slot_at(partials, (first_slot) + (split)), acc), false)

#define THREAD_VECTORS (THREAD_M * VECTORS_N)

// Where k is split most there are fewest tiles. So a tile has a work-group for each of a thread's vectors.
KERNEL_OF(THREADS)
void gather(GEMM_PARAMETERS, SPLIT_K_PARAMETERS) {
    if (!holds_accumulators()) return;
    const uint split_tile = get_group_id(0) / THREAD_VECTORS, vector = get_group_id(0) % THREAD_VECTORS;
    FIND_TILE(whole_tiles + split_tile);
    __global const Vector* slots = slot_at(partials, split_tile * splits) + vector * MATH_THREADS;
    VectorN sum;
    sum.all = 0;
    UNROLL_BY(SLOTS_AT_ONCE) for (uint split = 0; split < splits; split++) sum.all += slots[(long)split * SLOT];

    const Output output = OUTPUT_C(tile.entry);
    store_own_vector(&output, &sum, tile.corner, vector / VECTORS_N, vector % VECTORS_N);
}
#endif
