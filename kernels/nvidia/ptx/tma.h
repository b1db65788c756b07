// TMA, Hopper's Tensor Memory Accelerator. It copies a box between local memory and a tensor of three axes, which a
// tensor map describes. A box has lines of 32, 64 or 128 bytes. In local memory it starts at a multiple of 1024 bytes,
// and is swizzled in chunks of 16. What lies outside the tensor is read as zero, and is not written.
//
// CUDA makes tensor maps on the host. OpenCL has no such call and hides addresses, so here a kernel makes its own.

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

// The first axis is contiguous. The address and the strides, in bytes, must be multiples of 16, and not negative.
typedef struct {
    ulong address;
    uint length, lines, batch;
    ulong line_stride, batch_stride;
    uint box_length, box_lines;
} Tensor;

#define REPLACE(map, field, operands, value) \
    asm volatile(SM_90A "tensormap.replace.tile." field " [%0], " operands ";" :: "r"(SHARED(map)), value : "memory")
#define SET_64(map, field, axis, value) REPLACE(map, field ".shared::cta.b1024.b64", axis "%1", "l"((ulong)(value)))
#define SET_32(map, field, axis, value) REPLACE(map, field ".shared::cta.b1024.b32", axis "%1", "r"((uint)(value)))
#define SET_CONSTANT(map, field, value) REPLACE(map, field ".shared::cta.b1024.b32", "%1", "n"(value))

// One thread fills in a map of zeros. The type and the bytes of a box's line are set apart, since they must be
// constants.
#define DESCRIBE(map, type, line, tensor) \
    do { \
        describe_shape(map, tensor); \
        SET_CONSTANT(map, "elemtype", type); \
        SET_CONSTANT(map, "swizzle_mode", (line) == 32 ? 1 : (line) == 64 ? 2 : 3); \
    } while (0)

INLINE void describe_shape(__local TensorMap* map, const Tensor* tensor) {
    SET_64(map, "global_address", "", tensor->address);
    SET_CONSTANT(map, "rank", 3 - 1);
    SET_32(map, "global_dim", "0, ", tensor->length);
    SET_32(map, "global_dim", "1, ", tensor->lines);
    SET_32(map, "global_dim", "2, ", tensor->batch);
    SET_64(map, "global_stride", "0, ", tensor->line_stride);
    SET_64(map, "global_stride", "1, ", tensor->batch_stride);
    SET_32(map, "box_dim", "0, ", tensor->box_length);
    SET_32(map, "box_dim", "1, ", tensor->box_lines);
    SET_32(map, "box_dim", "2, ", 1);
    SET_32(map, "element_stride", "0, ", 1);
    SET_32(map, "element_stride", "1, ", 1);
    SET_32(map, "element_stride", "2, ", 1);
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

// Starts to load the box whose first element is at (along, line, entry). Its bytes arrive at `barrier`.
INLINE void tma_load(__local char* box, __global const TensorMap* map, int along, int line, int entry,
                     __local Mbarrier* barrier) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];"
                 :: "r"(SHARED(box)), "l"((ulong)map), "r"(along), "r"(line), "r"(entry), "r"(SHARED(barrier))
                 : "memory");
}

INLINE void tma_store(__local const char* box, __global const TensorMap* map, int along, int line, int entry) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0]; "
                 "cp.async.bulk.commit_group;"
                 :: "r"(SHARED(box)), "l"((ulong)map), "r"(along), "r"(line), "r"(entry) : "memory");
}

// Waits until all of this thread's stores but the latest `pending` have left local memory.
#define TMA_STORE_WAIT(pending) asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(pending) : "memory")
