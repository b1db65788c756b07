// What the shim passes to the engine's side of the backend, which is written in Rust and knows no struct of ggml.
// ../src/description.rs mirrors these types, and ../src/lib.rs has the functions.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GT_OPERANDS 4
#define GT_SOURCES 10

typedef struct gt_device gt_device;
typedef struct gt_buffer gt_buffer;

typedef struct {
    const char *name, *description, *pci_address;
    uint64_t memory, max_buffer, alignment;
    bool is_integrated;
} gt_facts;

// A tensor's shape, in ggml's order of axes. Its base is the tensor that it is a view of, or itself.
typedef struct {
    // GGUF's number for the type.
    uint64_t type;
    // All 0 for an operand that is absent.
    uint64_t lengths[4];
    // In bytes, and so are the offset within its base and the size of that.
    uint64_t strides[4];
    uint64_t offset, base_bytes, base_row_length;
} gt_layout;

typedef struct {
    const gt_buffer* buffer;
    // Where the base starts in the buffer, and its identity.
    uint64_t start;
    const void* base;
} gt_place;

// Each kind lists its operands, and then its parameters.
typedef enum {
    GT_NOTHING,     // A view, or a node that is not to be computed
    GT_UNSUPPORTED,
    GT_MAP,         // a, b. The expression may also name the parameters p and q
    GT_COPY,        // x
    GT_MATMUL,      // weights, activations; gt_narrowing
    GT_EXPERTS,     // weights, activations, each token's experts; gt_narrowing
    GT_SUM_ROWS,    // x
    GT_ARGSORT,     // x; whether it descends
    GT_GATHER,      // table, indices
    GT_SCATTER,     // rows, indices
    GT_SOFTMAX,     // x, mask; scale
    GT_RMS_NORM,    // x; epsilon
    GT_LAYER_NORM,  // x; epsilon
    GT_ROPE,        // x, positions, factors; gt_rope
    GT_ATTENTION,   // q, k, v, mask; scale
} gt_kind;

enum gt_narrowing { GT_NEVER_NARROW, GT_TO_BF16, GT_TO_16_BITS };

enum gt_rope {
    GT_ROTATED, GT_IS_INTERLEAVED, GT_FREQUENCY_BASE, GT_FREQUENCY_SCALE, GT_MAGNITUDE,
    GT_YARN_EXTRAPOLATION, GT_YARN_FIRST, GT_YARN_LAST, GT_PARAMETERS,
};

// All that decides whether a node is supported.
typedef struct {
    uint64_t kind;
    char expression[24];
    float parameters[GT_PARAMETERS];
    gt_layout operands[GT_OPERANDS], result;
} gt_operation;

typedef struct {
    gt_operation operation;
    gt_place operands[GT_OPERANDS], result;
    // The identities of the node and of its sources, and how often the whole graph uses it. These tell whether
    // anything beyond this part of the graph reads it.
    const void *id, *sources[GT_SOURCES];
    uint32_t uses, is_output;
} gt_node;

// A function that returns false or null has failed, and this is the cause.
const char* gt_last_error(void);

// Fails with no device. The devices live as long as the process.
bool gt_count_devices(size_t* count);
const gt_device* gt_device_at(size_t index);
gt_facts gt_device_facts(const gt_device* device);
uint64_t gt_free_memory(const gt_device* device);
bool gt_start(const gt_device* device);
bool gt_finish(const gt_device* device);

// The bytes that a base takes on the device. Quantized weights are repacked, and take a little more than in ggml.
uint64_t gt_stored_bytes(const gt_layout* layout);
gt_buffer* gt_allocate(const gt_device* device, size_t bytes);
void gt_release(gt_buffer* buffer);
bool gt_fill(const gt_buffer* buffer, uint8_t value);

// These count bytes as ggml does, from the start of the tensor.
bool gt_write(const gt_layout* layout, const gt_place* place, size_t offset, const void* data, size_t bytes);
bool gt_read(const gt_layout* layout, const gt_place* place, size_t offset, void* data, size_t bytes);

// Copies between tensors that are not quantized, and lie on one device.
bool gt_copy(const gt_place* source, size_t source_offset, const gt_place* target, size_t target_offset, size_t bytes);

bool gt_supports(const gt_device* device, const gt_operation* operation);

// Enqueues the graph that was last computed with this id, if there is one, and sets `is_known`. No graph has the id 0.
bool gt_replay(const gt_device* device, uint64_t id, bool* is_known);
bool gt_compute(const gt_device* device, uint64_t id, const gt_node* nodes, size_t count);
