// The `wgmma` family, for Hopper: a persistent, warp-specialized kernel.
//
// One producer warp has TMA fill a pipeline of stages in local memory. One or more consumer warp groups multiply each
// stage with `wgmma`, and then run the epilogue. As many work-groups start as the device holds, and each loops over
// jobs, so the producer loads the next tile while the consumers store this one.

// ---- Which thread computes what
//
// The consumers come first, and the producer is the next warp. A warp group owns M64_BLOCKS blocks of 64 rows across
// the whole tile, and each of its four warps 16 rows of every block.
//
// Where the consumers need CONSUMER_REGISTERS, the producer has three idle warps beside it, since only a whole warp
// group can give up its registers.

#define MATH_THREADS (THREADS - (CONSUMER_REGISTERS ? 4 : 1) * WARP)
#define PRODUCER_REGISTERS 40
#define M64_BLOCKS (THREAD_M / 2)
#define ROW_OF(i) ((i) / 2 * 64 + (i) % 2 * 8)
#define MATH_BARRIER() NAMED_BARRIER(MATH_THREADS)

#include "nvidia/tensor_core.h"
#include "nvidia/ptx/tma.h"
#include "nvidia/ptx/wgmma.h"
#include "nvidia/pipeline.h"
#include "gemm/store.h"
#include "gemm/split_k.h"

INLINE Position warp_corner(void) {
    const uint number = math_thread() / WARP;
    const Position corner = {number / 4 * M64_BLOCKS * 64 + number % 4 * 16, 0};
    return corner;
}

// ---- Local memory

#define TENSOR_MAPS (TMA_STORE ? 3 : 2)

// All of a work-group's local memory.
typedef struct {
    char stages[STAGES][STAGE_BYTES];
    char store_buffers[MATH_THREADS / WARP][STORE_BUFFERS][BOX_BYTES];
    TensorMap draft_maps[TENSOR_MAPS];
    Pipeline pipeline;
    uint is_last;
} Shared;

// ---- Tensor maps, for A and B, and for C if TMA stores it
//
// Every work-group writes its own to scratch at the start of every launch. That spares a launch, and no map outlives
// its operands.

#define MAP_TYPE_OF(Type) \
    (sizeof(Type) == 1 ? MAP_TYPE_8_BITS : sizeof(Type) == 2 ? MAP_TYPE_16_BITS : MAP_TYPE_32_BITS)
#define INPUT_MAP_TYPE (ROUNDS_TO_TF32 ? MAP_TYPE_TF32 : MAP_TYPE_OF(Element))
#define OUTPUT_MAP_TYPE MAP_TYPE_OF(C_Element)

// An axis of one element may have any stride, which TMA would refuse.
INLINE ulong stride_in_bytes(uint length, long stride, uint element_bytes) {
    return length > 1 ? stride * element_bytes : 0;
}

// A box is a whole tile if the input is K-major, and otherwise one square slab of it. The planes count as further batch
// entries.
INLINE Tensor input_tensor(const Input* input, uint batch, long stride_batch, bool along_k, uint tile_lines) {
    const uint length = along_k ? input->size_k : input->size_x, lines = along_k ? input->size_x : input->size_k;
    const Tensor tensor = {
        (ulong)input->origin, length, lines, PLANES * batch,
        stride_in_bytes(lines, along_k ? input->stride_x : input->stride_k, ELEMENT_BYTES),
        stride_in_bytes(PLANES * batch, stride_batch, ELEMENT_BYTES),
        BLOCK_K, along_k ? tile_lines : BLOCK_K,
    };
    return tensor;
}

// A box of C is a warp's 16 rows by BOX_COLUMNS. Its lines run as those of C do, and have OUTPUT_LINE bytes.
#define BOX_COLUMNS (LINE / (int)sizeof(C_Element))
#define OUTPUT_LINE (C_BY_COLUMNS ? 16 * (int)sizeof(C_Element) : LINE)

INLINE Tensor output_tensor(const Output* c, uint batch, long stride_batch) {
    const uint length = C_BY_COLUMNS ? c->size_m : c->size_n, lines = C_BY_COLUMNS ? c->size_n : c->size_m;
    const Tensor tensor = {
        (ulong)c->origin, length, lines, batch,
        stride_in_bytes(lines, C_BY_COLUMNS ? c->stride_n : c->stride_m, sizeof(C_Element)),
        stride_in_bytes(batch, stride_batch, sizeof(C_Element)),
        OUTPUT_LINE / sizeof(C_Element), BOX_BYTES / OUTPUT_LINE,
    };
    return tensor;
}

// A whole warp builds a map in local memory, and copies it to global memory, where TMA reads it.
#define WRITE_TENSOR_MAP(map, draft, type, line, tensor) \
    do { \
        (draft)->words[lane()] = 0; \
        warp_barrier(); \
        if (lane() == 0) DESCRIBE(draft, type, line, tensor); \
        warp_barrier(); \
        release_tensor_map(map, draft); \
        acquire_tensor_map(map); \
    } while (0)

// ---- The producer, which is one lane

INLINE void load_tile(__local char* tile, __global const TensorMap* map, int x, int k, uint entry, bool along_k,
                      int lines, __local Mbarrier* full) {
    if (along_k) tma_load(tile, map, k, x, entry, full);
    else EACH(slab, lines / BLOCK_K) tma_load(tile + slab * BLOCK_K * LINE, map, x + slab * BLOCK_K, k, entry, full);
}

INLINE void produce(__local Shared* shared, PipelineState* state, __global const TensorMap* maps, Job job, Tile tile,
                    uint batch) {
    UNROLL_BY(1) for (int k = job.first_k; k < job.first_k + job.size_k; k += BLOCK_K) {
        const uint stage = producer_acquire(&shared->pipeline, state);
        __local Mbarrier* full = &shared->pipeline.full[stage];
        mbarrier_arrive_expect_tx(full, STAGE_BYTES);
        EACH(plane, PLANES) {
            __local char* a = shared->stages[stage] + plane * (A_BYTES + B_BYTES);
            const uint entry = plane * batch + tile.entry;
            load_tile(a, &maps[0], tile.corner.m, k, entry, A_ALONG_K, A_LINES, full);
            load_tile(a + A_BYTES, &maps[1], tile.corner.n, k, entry, B_ALONG_K, B_LINES, full);
        }
    }
}

// ---- The consumers' main loop. `rows` is the byte offset of the warp group's first row in A's tile.

INLINE void fence_accumulators(Accumulators* acc) {
    EACH_VECTOR(i, j) EACH(e, VECTOR_N) FENCE_OPERAND(acc->at[i][j].each[e]);
}

// Issues the `wgmma` instructions for one stage. They add to `acc` if `accumulates`, and otherwise overwrite it.
INLINE void multiply_stage(Accumulators* acc, __local const char* a, __local const char* b, bool accumulates) {
    EACH(step, MMA_STEPS) EACH(block, M64_BLOCKS) {
        WGMMA(acc->at[2 * block], acc->at[2 * block + 1], accumulates || step > 0,
              a + A_OFFSET(block * 64, step * MMA_K), b + B_OFFSET(0, step * MMA_K), !A_ALONG_K, !B_ALONG_K);
    }
}

#if TF32X3
// repack.cl gives a float outside `fits_tf32x3` a low part of NaN. That spoils a whole row or column of the result, so
// it is enough to look at one row and one column.
INLINE bool needs_fma_fallback(const Accumulators* partial) {
    bool needs = false;
    EACH(j, VECTORS_N) needs |= isunordered(partial->at[0][j].each[0], partial->at[0][j].each[1]);
    EACH(i, THREAD_M) needs |= isnan(partial->at[i][0].each[0]);
    return any_lane(needs);
}

// Tensor cores truncate what they accumulate. So they sum only one stage, with the small products first, and the FMA
// units add that to `acc`. Any other warp group on the compute unit can use the tensor cores meanwhile. Nothing
// orders them.
INLINE void main_loop(Accumulators* acc, __local Shared* shared, PipelineState* state, int size_k, uint rows) {
    UNROLL_BY(1) for (int k = 0; k < size_k; k += BLOCK_K) {
        const uint stage = consumer_wait(&shared->pipeline, state);
        __local const char *high = shared->stages[stage], *low = high + A_BYTES + B_BYTES;
        Accumulators partial;
        wgmma_fence();
        multiply_stage(&partial, low + rows, high + A_BYTES, false);
        multiply_stage(&partial, high + rows, low + A_BYTES, true);
        multiply_stage(&partial, high + rows, high + A_BYTES, true);
        wgmma_commit();
        WGMMA_WAIT(0);
        fence_accumulators(&partial);
        if (needs_fma_fallback(&partial)) {
            accumulate_with_fma(acc, high, thread_corner(), 0, min(BLOCK_K, size_k - k));
            warp_barrier();
            consumer_release(&shared->pipeline, stage);
        } else {
            consumer_release(&shared->pipeline, stage);
            EACH_VECTOR(i, j) acc->at[i][j].all += partial.at[i][j].all;
        }
    }
}
#elif PROMOTES
// Tensor cores keep only 14 bits of a sum of 8-bit floats. So they sum one stage of one block of 64 rows, and the FMA
// units add that to `acc`, while the other warp groups use the tensor cores.
INLINE void main_loop(Accumulators* acc, __local Shared* shared, PipelineState* state, int size_k, uint rows) {
    UNROLL_BY(1) for (int k = 0; k < size_k; k += BLOCK_K) {
        const uint stage = consumer_wait(&shared->pipeline, state);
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
#else
// To keep the tensor cores busy, each iteration issues its own instructions and then waits only for those of the
// iteration before. `wgmma` reads its stage asynchronously, and TMA must not refill it until then. So the stage that
// an iteration releases is the previous one.
INLINE void main_loop(Accumulators* acc, __local Shared* shared, PipelineState* state, int size_k, uint rows) {
    uint previous = 0;
    fence_accumulators(acc);
    UNROLL_BY(1) for (int k = 0; k < size_k; k += BLOCK_K) {
        const uint stage = consumer_wait(&shared->pipeline, state);
        wgmma_fence();
        multiply_stage(acc, shared->stages[stage] + rows, shared->stages[stage] + A_BYTES, true);
        wgmma_commit();
        WGMMA_WAIT(1);
        if (k > 0) consumer_release(&shared->pipeline, previous);
        previous = stage;
    }
    WGMMA_WAIT(0);
    fence_accumulators(acc);
    if (size_k > 0) consumer_release(&shared->pipeline, previous);
}
#endif

// ---- The epilogue with a TMA store
//
// A warp leaves its results in a store buffer, a box at a time. TMA writes them to C and clips them at its edges, while
// the consumers begin the next tile. It cannot read C, so the kernel uses it only when beta is 0, and `store`
// otherwise.

#define BOX_VECTORS_N (BOX_COLUMNS / VECTOR_PITCH_N)

// The results in one write to the buffer. A lane's pair goes together only if it is contiguous in C.
#if C_BY_COLUMNS
#define BUFFER_WIDTH 1
#define WRITTEN(vector, e) (vector).each[e]
#else
#define BUFFER_WIDTH VECTOR_N
#define WRITTEN(vector, e) (vector).all
#endif
#define EACH_WRITE(i, j, e) EACH(i, 2) EACH(j, BOX_VECTORS_N) EACH(e, VECTOR_N / BUFFER_WIDTH)

// In the swizzle of C's tensor map.
INLINE uint store_buffer_offset(uint row, uint column) {
    const uint byte = (C_BY_COLUMNS ? column * 16 + row : row * BOX_COLUMNS + column) * sizeof(C_Element);
    return byte ^ byte / LINE % (OUTPUT_LINE / 16) * 16;
}

// `boxes` counts those that the warp has stored, which take turns at its store buffers.
INLINE void store_with_tma(__local Shared* shared, __global const TensorMap* map, const Output* c,
                           const Accumulators* acc, Tile tile, uint warp, uint* boxes) {
    typedef ELEMENTS(C_TYPE, BUFFER_WIDTH) Results;
    const uint offset = store_buffer_offset(lane() / 4, lane() % 4 * VECTOR_N);
    EACH(block, M64_BLOCKS) EACH(box, (VECTORS_N + BOX_VECTORS_N - 1) / BOX_VECTORS_N) {
        // A box that would pass the tile's edge moves back, and writes some results a second time.
        const int first = min(box * BOX_VECTORS_N, VECTORS_N - BOX_VECTORS_N);
        const int top = tile.corner.m + warp_corner().m + block * 64, left = tile.corner.n + first * VECTOR_PITCH_N;
        Results results[2][BOX_VECTORS_N][VECTOR_N / BUFFER_WIDTH];
        EACH_WRITE(i, j, e) {
            // Past an edge of C, the epilogue inputs are read at that edge.
            const int row = min(top + (int)lane() / 4 + ROW_OF(i), c->size_m - 1);
            const int column =
                min(left + (int)lane() % 4 * VECTOR_N + j * VECTOR_PITCH_N + e, c->size_n - BUFFER_WIDTH);
            const NUMBERS(BUFFER_WIDTH) value = WRITTEN(acc->at[2 * block + i][first + j], e);
            results[i][j][e] = EPILOGUE_WITHOUT_C(BUFFER_WIDTH, ELEMENTS, c, row, column, value);
        }
        __local char* buffer = shared->store_buffers[warp][(*boxes)++ % STORE_BUFFERS];
        TMA_STORE_WAIT(STORE_BUFFERS - 1);
        warp_barrier();
        EACH_WRITE(i, j, e) {
            const uint shift = store_buffer_offset(ROW_OF(i), j * VECTOR_PITCH_N + e);
            *(__local Results*)(buffer + shifted(offset, shift)) = results[i][j][e];
        }
        fence_async_proxy();
        warp_barrier();
        if (lane() == 0) tma_store(buffer, map, C_BY_COLUMNS ? top : left, C_BY_COLUMNS ? left : top, tile.entry);
    }
}

// ---- The kernel. The producer and the consumers go through the same jobs, each at its own pace.

#define EACH_JOB(number) \
    UNROLL_BY(1) \
    for (uint number = get_group_id(0); number < whole_tiles + split_tiles * splits; number += get_num_groups(0))

KERNEL_OF(THREADS)
void gemm(GEMM_PARAMETERS, SPLIT_K_PARAMETERS COUNTER_PARAMETERS, __global TensorMap* scratch, long first_map,
          uint batch) {
    LOCAL_ARRAY(Shared, shared, 1, 8 * LINE);
    __global TensorMap* maps = scratch + first_map + get_group_id(0) * TENSOR_MAPS;
    const uint own_warp = warp();
    PipelineState state = {0, 0};

    // Each of the first warps writes one tensor map, and the producer initialises the mbarriers.
    if (own_warp < 2) {
        const Input input_a = INPUT_A(0, 0, k), input_b = INPUT_B(0, 0, k);
        const Tensor tensor = own_warp == 0 ? input_tensor(&input_a, batch, a_stride_batch, A_ALONG_K, A_LINES)
                                            : input_tensor(&input_b, batch, b_stride_batch, B_ALONG_K, B_LINES);
        WRITE_TENSOR_MAP(&maps[own_warp], &shared->draft_maps[own_warp], INPUT_MAP_TYPE, LINE, &tensor);
    } else if (own_warp < TENSOR_MAPS) {
        const Output output = OUTPUT_C(0);
        const Tensor tensor = output_tensor(&output, batch, c_stride_batch);
        WRITE_TENSOR_MAP(&maps[own_warp], &shared->draft_maps[own_warp], OUTPUT_MAP_TYPE, OUTPUT_LINE, &tensor);
    } else if (math_thread() == MATH_THREADS) {
        init_pipeline(&shared->pipeline, 1, MATH_THREADS / WARP);
    }
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);

    if (own_warp >= MATH_THREADS / WARP) {
#if CONSUMER_REGISTERS
        SHRINK_REGISTERS(PRODUCER_REGISTERS);
#endif
        if (math_thread() == MATH_THREADS) EACH_JOB(number) {
            const Job job = JOB_AT(number);
            produce(shared, &state, maps, job, tile_at(job.tile, m, n), batch);
        }
        return;
    }
#if CONSUMER_REGISTERS
    GROW_REGISTERS(CONSUMER_REGISTERS);
#endif

    uint boxes = 0;
    EACH_JOB(number) {
        const Job job = JOB_AT(number);
        const Tile tile = tile_at(job.tile, m, n);
        const Output output = OUTPUT_C(tile.entry);
        Accumulators acc;
        clear(&acc);
        main_loop(&acc, shared, &state, job.size_k, A_OFFSET(own_warp / 4 * M64_BLOCKS * 64, 0));
        if (!FIXUP(job, &acc, &shared->is_last)) continue;
        if (TMA_STORE && IS_ZERO(beta)) store_with_tma(shared, &maps[2], &output, &acc, tile, own_warp, &boxes);
        else store(&output, &acc, tile.corner, shared->store_buffers[0][0]);
    }
    // Local memory must outlast TMA's reads of it.
    if (TMA_STORE) TMA_STORE_WAIT(0);
}
