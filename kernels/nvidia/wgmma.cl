// The `wgmma` family, for Hopper: a persistent, warp-specialized kernel.
//
// A producer fills a pipeline of stages in local memory. One or more consumer warp groups multiply each stage with
// `wgmma`, and then run the epilogue. As many work-groups start as the device holds, and each loops over jobs, so the
// producer loads the next tile while the consumers store this one.

// ---- Which thread computes what
//
// The consumers come first. A warp group owns M64_BLOCKS blocks of 64 rows across the whole tile, and each of its four
// warps 16 rows of every block. In PINGPONG, each of two warp groups has whole tiles of its own.
//
// The PRODUCERS follow: one warp, or a whole warp group where they gather an im2col matrix, or give up registers so
// that the consumers can have CONSUMER_REGISTERS.

#define CONSUMERS (THREADS - PRODUCERS)
#define TURNS (PINGPONG ? 2 : 1)
#define MATH_THREADS (CONSUMERS / TURNS)
#define M64_BLOCKS (THREAD_M / 2)
#define ROW_OF(i) ((i) / 2 * 64 + (i) % 2 * 8)
#define MATH_BARRIER() NAMED_BARRIER(MATH_THREADS)
#define IS_IMPLICIT (A_GATHERED || B_GATHERED)

#if !NESTED
#define IS_LIVE(entry) true
#endif

#include "common/divide.h"
#include "nvidia/tensor_core.h"
#include "nvidia/ptx/tma.h"
#include "nvidia/ptx/wgmma.h"
#include "nvidia/pipeline.h"
#include "gemm/store.h"
#include "gemm/split_k.h"
#if TMA_STORE
#include "nvidia/tma_store.h"
#endif

INLINE Position warp_corner(void) {
    const uint number = math_thread() / WARP;
    const Position corner = {number / 4 * M64_BLOCKS * 64 + number % 4 * 16, 0};
    return corner;
}

// All of a work-group's local memory.
typedef struct {
    char stages[STAGES][STAGE_BYTES];
    char store_buffers[CONSUMERS / WARP][STORE_BUFFERS * BOX_BYTES];
    TensorMap draft_maps[3];
    Pipeline pipeline;
    uint is_last;
} Shared;

// ---- The tensor maps of A, B and C, as far as TMA moves them
//
// Writing a map and making TMA see it takes up to 2 microseconds. The maps depend only on sizes and strides, so they
// stay in the plan's cache. A compute unit that has written and acquired them leaves a note of the cache's `version`,
// and of its address, since a driver may move a buffer. While its note is right, it has nothing to do. Otherwise it
// writes the same bytes as any other unit does. At a `version` of 0 the cache holds anything, and is not prefetched.

#define MAX_UNITS 160

typedef struct {
    TensorMap maps[3];
    ulong2 notes[MAX_UNITS];
} Cache;

#define MAP_TYPE_OF(Type) \
    (sizeof(Type) == 1 ? MAP_TYPE_8_BITS : sizeof(Type) == 2 ? MAP_TYPE_16_BITS : MAP_TYPE_32_BITS)
#define INPUT_MAP_TYPE (ROUNDS_TO_TF32 ? MAP_TYPE_TF32 : MAP_TYPE_OF(Element))

// A matrix of one line may have any stride, which TMA would refuse.
INLINE MatrixShape shape_of(uint length, uint lines, long stride_bytes, uint box_length, uint box_lines) {
    const MatrixShape shape = {length, lines, lines > 1 ? stride_bytes : 0, box_length, box_lines};
    return shape;
}

// TMA is slow to fill lines with zeros. So where a K-major input has fewer lines than a tile, it loads only those. The
// others then hold anything, which reaches no element of C, but would send 3xTF32 to its fallback.
#define LOADED_LINES(along_k, lines, size) (along_k && B_PLANES == 1 ? min(lines, size) : lines)

// A box of an input is all those lines if it is K-major, and otherwise one square slab of its tile.
#define INPUT_SHAPE(name, x, along_k, lines) \
    (along_k ? shape_of(k, x, name##_stride_##x * ELEMENT_BYTES, BLOCK_K, LOADED_LINES(along_k, lines, x)) \
             : shape_of(x, k, name##_stride_k * ELEMENT_BYTES, BLOCK_K, BLOCK_K))
#define OUTPUT_SHAPE \
    shape_of(C_BY_COLUMNS ? m : n, C_BY_COLUMNS ? n : m, (C_BY_COLUMNS ? c_stride_n : c_stride_m) * sizeof(C_Element), \
             OUTPUT_LINE / sizeof(C_Element), BOX_BYTES / OUTPUT_LINE)

// A whole warp builds a map in local memory, and copies it to global memory, where TMA reads it.
#define WRITE_TENSOR_MAP(index, type, line, matrix) \
    do { \
        const MatrixShape shape = matrix; \
        shared->draft_maps[index].words[lane()] = 0; \
        warp_barrier(); \
        if (lane() == 0) DESCRIBE(&shared->draft_maps[index], &maps[index], type, line, &shape); \
        warp_barrier(); \
        release_tensor_map(&maps[index], &shared->draft_maps[index]); \
        acquire_tensor_map(&maps[index]); \
    } while (0)

// ---- The producer. One lane has TMA load the inputs, and all copy an im2col matrix with `cp.async`.

#define COPIERS PRODUCERS
#define COPIER ((uint)get_local_id(0) - CONSUMERS)
#if A_GATHERED
#define OWN(name) A_##name
#include "nvidia/async_loader.cl"
#elif B_GATHERED
#define OWN(name) B_##name
#include "nvidia/async_loader.cl"
#endif

INLINE void load_tile(__local char* tile, __global const TensorMap* map, __global const Element* matrix, int x, int k,
                      bool along_k, int lines, __local Mbarrier* full) {
    if (along_k) tma_load(tile, map, matrix, k, x, full);
    else EACH(slab, lines / BLOCK_K) tma_load(tile + slab * BLOCK_K * LINE, map, matrix, x + slab * BLOCK_K, k, full);
}

// A gathered input starts at the job's first k, and one for TMA at a k of 0. The planes are `plane_strides` apart.
INLINE void produce(__local Shared* shared, PipelineState* state, __global const TensorMap* maps, const Input* a,
                    const Input* b, const long plane_strides[2], Job job, Position tile, Position all) {
    const int lines = !A_GATHERED * A_PLANES * LOADED_LINES(A_ALONG_K, A_LINES, all.m) +
                      !B_GATHERED * B_PLANES * LOADED_LINES(B_ALONG_K, B_LINES, all.n);
#if A_GATHERED
    A_Loader loader = A_loader(a, tile.m, TILE_M);
#elif B_GATHERED
    B_Loader loader = B_loader(b, tile.n, TILE_N);
#endif
    UNROLL_BY(1) for (int k = job.first_k; k < job.first_k + job.size_k; k += BLOCK_K) {
        const uint stage = producer_acquire(&shared->pipeline, state);
        __local Mbarrier* full = &shared->pipeline.full[stage];
        __local char* to = shared->stages[stage];
        if (!IS_IMPLICIT || COPIER == 0) {
            mbarrier_arrive_expect_tx(full, lines * LINE);
            if (!A_GATHERED) EACH(plane, A_PLANES) {
                __global const Element* from = ELEMENTS_OF(Element, a) + plane * plane_strides[0];
                load_tile(to + plane * A_BYTES, &maps[0], from, tile.m, k, A_ALONG_K, A_LINES, full);
            }
            if (!B_GATHERED) EACH(plane, B_PLANES) {
                __global const Element* from = ELEMENTS_OF(Element, b) + plane * plane_strides[1];
                load_tile(to + B_START + plane * B_BYTES, &maps[1], from, tile.n, k, B_ALONG_K, B_LINES, full);
            }
        }
#if A_GATHERED
        A_copy_tile(&loader, to);
#elif B_GATHERED
        B_copy_tile(&loader, to + B_START);
#endif
        if (IS_IMPLICIT) mbarrier_arrive_after_copies(full);
    }
}

// ---- The consumers
//
// In PINGPONG, the warp groups take turns at the tensor cores, so that one's epilogue hides behind the other's main
// loop. Each waits at a named barrier of its own, where the other arrives once it has issued its last `wgmma`.

INLINE void wait_for_turn(void) {
    asm volatile("bar.sync %0, %1;" :: "r"(2 + warp() / 4), "n"(CONSUMERS) : "memory");
}

INLINE void pass_turn(void) {
    asm volatile("bar.arrive %0, %1;" :: "r"(3 - warp() / 4), "n"(CONSUMERS) : "memory");
}

#include "nvidia/wgmma_main_loop.h"

// ---- The kernel. The producer and the consumers go through the same jobs, each at its own pace.

// Every `step`-th of the work-group's jobs, from its `first` on.
#define EACH_JOB(number, first, step) \
    UNROLL_BY(1) for (uint number = get_group_id(0) + (first) * get_num_groups(0); \
                      number < whole_tiles + split_tiles * splits; number += (step) * get_num_groups(0))

// Declares `job` and `tile`, unless the tile is surplus. In a grouped GEMM, m and n become the end of the tile's group.
#if GROUPED
#define FIND_JOB(number) \
    const Job job = JOB_AT(number); \
    m = all.m, n = all.n; \
    FIND_TILE(job.tile); \
    SKIP_JOB_IF(is_surplus)
#else
// The order is that of `job_at` and `tile_at`. Their divisions would delay the first load by half a microsecond, so
// the host prepares the divisors.
#define FIND_JOB(number) \
    uint split = number - whole_tiles, entry = number; \
    if (number >= whole_tiles) entry = whole_tiles + take_digit(&split, divisor(per_split)); \
    const Job job = job_of(entry, number < whole_tiles, split, k, split_size); \
    uint band = take_digit(&entry, divisor(per_entry)), across = take_digit(&band, divisor(per_band)); \
    const uint down = take_digit(&across, divisor(band < full_bands ? band_height : last_band_height)); \
    const Tile tile = {entry, {(band * (uint)band_height + down) * TILE_M, across * TILE_N}}; \
    SKIP_JOB_IF(!IS_LIVE(entry))
#endif

// The surplus tiles are the last, but the jobs of split tiles take turns.
#define SKIP_JOB_IF(is_surplus) \
    if ((is_surplus) && job.is_whole) break; \
    if (is_surplus) continue

KERNEL_OF(THREADS)
void gemm(GEMM_PARAMETERS, SPLIT_K_PARAMETERS COUNTER_PARAMETERS, uint batch, long per_split, long per_entry,
          long per_band, long band_height, long last_band_height, uint full_bands, __global char* caches,
          long cache_offset, long version) {
    LOCAL_ARRAY(Shared, shared, 1, 8 * LINE);
    if (!IS_LIVE(0)) return;
    __global Cache* cache = (__global Cache*)(caches + cache_offset);
    __global TensorMap* maps = cache->maps;
    const uint own_warp = warp(), unit = compute_unit();
    const Position all = {m, n};
    PipelineState state = {0, 0};

    // Each of the first warps sees to one tensor map, and the producer initialises the mbarriers.
    const bool has_note = version != 0 && unit < MAX_UNITS;
    bool is_cached = true;
    if (own_warp == 0 ? !A_GATHERED : own_warp == 1 ? !B_GATHERED : own_warp == 2 && TMA_STORE) {
        if (has_note && lane() == 0) prefetch_tensor_map(&maps[own_warp]);
        const ulong2 note = has_note ? cache->notes[unit] : LITERAL(ulong2)(0, 0);
        is_cached = !any_lane(note.x != version || note.y != (ulong)cache);
    }
    if (!is_cached) {
        if (own_warp == 0) WRITE_TENSOR_MAP(0, INPUT_MAP_TYPE, LINE, INPUT_SHAPE(a, m, A_ALONG_K, A_LINES));
        if (own_warp == 1) WRITE_TENSOR_MAP(1, INPUT_MAP_TYPE, LINE, INPUT_SHAPE(b, n, B_ALONG_K, B_LINES));
#if TMA_STORE
        if (own_warp == 2) WRITE_TENSOR_MAP(2, MAP_TYPE_OF(C_Element), OUTPUT_LINE, OUTPUT_SHAPE);
#endif
    }
    if (COPIER == 0) init_pipeline(&shared->pipeline, 1 + IS_IMPLICIT * COPIERS, MATH_THREADS / WARP);
    barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
    if (!is_cached && has_note && lane() == 0) cache->notes[unit] = LITERAL(ulong2)(version, (ulong)cache);

    if (own_warp >= CONSUMERS / WARP) {
#if CONSUMER_REGISTERS
        SHRINK_REGISTERS(PRODUCER_REGISTERS);
#endif
        if (IS_IMPLICIT || COPIER == 0) EACH_JOB(number, 0, 1) {
            FIND_JOB(number);
            const Input input_a = INPUT_A(tile.entry, A_GATHERED * job.first_k, job.size_k);
            const Input input_b = INPUT_B(tile.entry, B_GATHERED * job.first_k, job.size_k);
            // The low parts of 3xTF32 follow all high ones, and those of f16 the high ones of their line.
#if TF32X3
            const long plane_strides[2] = {batch * a_stride_batch, batch * b_stride_batch};
#else
            const long plane_strides[2] = {a_stride_m / 2, b_stride_n / 2};
#endif
            produce(shared, &state, maps, &input_a, &input_b, plane_strides, job, tile.corner, all);
        }
        if (IS_IMPLICIT) asm volatile("cp.async.wait_all;" ::: "memory");
        return;
    }
#if CONSUMER_REGISTERS
    GROW_REGISTERS(CONSUMER_REGISTERS);
#endif

    const uint turn = own_warp / (MATH_THREADS / WARP) % TURNS, iterations = (k + BLOCK_K - 1) / BLOCK_K;
    const uint first_row = own_warp % (MATH_THREADS / WARP) / 4 * M64_BLOCKS * 64;
    if (turn == 1) skip_stages(&state, iterations), pass_turn();
    uint boxes = 0;
    EACH_JOB(number, turn, TURNS) {
        FIND_JOB(number);
        const Output output = OUTPUT_C(tile.entry);
        Accumulators acc;
        clear(&acc);
        if (PINGPONG) wait_for_turn();
        main_loop(&acc, shared, &state, job.size_k, A_OFFSET(first_row, 0));
        if (PINGPONG) skip_stages(&state, iterations);
        else if (!FIXUP(job, &acc, &shared->is_last)) continue;
#if TMA_STORE
        // TMA clips a box at the edges of C, but not at the end of a group.
        const bool passes_group = m < min(all.m, tile.corner.m + TILE_M) || n < min(all.n, tile.corner.n + TILE_N);
        if (IS_ZERO(beta) && !passes_group) {
            store_with_tma(&output, &acc, tile.corner, &maps[2], shared->store_buffers[own_warp], &boxes);
            continue;
        }
        TMA_STORE_WAIT(0);
#endif
        store(&output, &acc, tile.corner, shared->store_buffers[turn * MATH_THREADS / WARP]);
    }
    // Local memory must outlast TMA's reads of it.
    if (TMA_STORE) TMA_STORE_WAIT(0);
}
