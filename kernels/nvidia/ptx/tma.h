// TMA, Hopper's Tensor Memory Accelerator. It copies a box between local memory and a matrix, which a tensor map
// describes. A box has lines of 32, 64 or 128 bytes. In local memory it starts at a multiple of 1024 bytes, and is
// swizzled in chunks of 16. What lies outside the matrix is read as zero, and is not written.
//
// CUDA makes tensor maps on the host. OpenCL has no such call and hides addresses, so here a kernel makes its own.
//
// These maps hold no matrix's address, so one serves every matrix of its sizes and stride. Instead a map has two more
// axes, with strides of 16 bytes and of 8 GiB. A copy's coordinates along those span the distance from the map's base
// address to the matrix, modulo 2^64. That base is the map's own address. It must be valid, because TMA reads there in
// place of whatever lies outside the matrix.

#include "nvidia/ptx/mbarrier.h"
#include "nvidia/ptx/sm_90a.h"

#define MAP_BYTES 128

typedef struct {
    uint words[MAP_BYTES / 4];
} TensorMap;

// How TMA treats an element. It rounds floats to the nearest tf32 on their way in, if asked.
#define MAP_TYPE_8_BITS 0
#define MAP_TYPE_16_BITS 1
#define MAP_TYPE_32_BITS 2
#define MAP_TYPE_TF32 11

// A matrix of contiguous lines. They must start at multiples of 16 bytes, and their stride must not be negative.
typedef struct {
    uint length, lines;
    ulong line_stride;
    uint box_length, box_lines;
} MatrixShape;

#define REPLACE(map, field, operands, value) \
    asm volatile(SM_90A "tensormap.replace.tile." field " [%0], " operands ";" :: "r"(SHARED(map)), value : "memory")
#define SET_64(map, field, axis, value) REPLACE(map, field ".shared::cta.b1024.b64", axis "%1", "l"((ulong)(value)))
#define SET_32(map, field, axis, value) REPLACE(map, field ".shared::cta.b1024.b32", axis "%1", "r"((uint)(value)))
#define SET_CONSTANT(map, field, value) REPLACE(map, field ".shared::cta.b1024.b32", "%1", "n"(value))
#define SET_AXIS(map, axis, length, box_length) \
    SET_32(map, "global_dim", #axis ", ", length); \
    SET_32(map, "box_dim", #axis ", ", box_length); \
    SET_32(map, "element_stride", #axis ", ", 1)

// One thread fills in a map of zeros, which will lie at `target`. The type and the bytes of a box's line are set apart,
// since they must be constants.
#define DESCRIBE(map, target, type, line, shape) \
    do { \
        describe_shape(map, target, shape); \
        SET_CONSTANT(map, "elemtype", type); \
        SET_CONSTANT(map, "swizzle_mode", (line) == 32 ? 1 : (line) == 64 ? 2 : 3); \
    } while (0)

INLINE void describe_shape(__local TensorMap* map, __global const TensorMap* target, const MatrixShape* shape) {
    SET_64(map, "global_address", "", target);
    SET_CONSTANT(map, "rank", 4 - 1);
    SET_AXIS(map, 0, shape->length, shape->box_length);
    SET_AXIS(map, 1, shape->lines, shape->box_lines);
    SET_AXIS(map, 2, 1u << 29, 1);
    SET_AXIS(map, 3, 1u << 31, 1);
    SET_64(map, "global_stride", "0, ", shape->line_stride);
    SET_64(map, "global_stride", "1, ", 16);
    SET_64(map, "global_stride", "2, ", (ulong)1 << 33);
}

// A whole warp copies a map to global memory, where TMA reads it.
INLINE void release_tensor_map(__global TensorMap* target, __local const TensorMap* draft) {
    asm volatile(SM_90A "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
                 "[%0], [%1], 128;" :: "l"((ulong)target), "r"(SHARED(draft)) : "memory");
}

// Makes TMA drop what it has cached of a map at this address. Committing and waiting on a bulk async-group with no
// copies waits until it has.
INLINE void acquire_tensor_map(__global const TensorMap* map) {
    asm volatile(SM_90A "fence.proxy.tensormap::generic.acquire.gpu [%0], 128; "
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" :: "l"((ulong)map) : "memory");
}

INLINE void prefetch_tensor_map(__global const TensorMap* map) {
    asm volatile("prefetch.tensormap [%0];" :: "l"((ulong)map) : "memory");
}

// The operands that name the box whose first element is at (along, line) in a matrix.
#define DISTANCE(map, matrix) ((ulong)(matrix) - (ulong)(map))
#define BOX_AT(map, matrix, along, line) \
    "l"((ulong)(map)), "r"(along), "r"(line), "r"((uint)(DISTANCE(map, matrix) / 16) % (1u << 29)), \
    "r"((uint)(DISTANCE(map, matrix) >> 33))

// Starts to load a box. Its bytes arrive at `barrier`.
INLINE void tma_load(__local char* box, __global const TensorMap* map, __global const void* matrix, int along,
                     int line, __local Mbarrier* barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%2, {%3, %4, %5, %6}], [%1];"
                 :: "r"(SHARED(box)), "r"(SHARED(barrier)), BOX_AT(map, matrix, along, line) : "memory");
}

INLINE void tma_store(__local const char* box, __global const TensorMap* map, __global void* matrix, int along,
                      int line) {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0]; "
                 "cp.async.bulk.commit_group;" :: "r"(SHARED(box)), BOX_AT(map, matrix, along, line) : "memory");
}

// Waits until all of this thread's stores but the latest `pending` have left local memory.
#define TMA_STORE_WAIT(pending) asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(pending) : "memory")
