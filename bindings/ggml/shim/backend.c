// ggml's tables of functions for a backend, each of which passes its work to the engine.

#include <stdlib.h>

#include "shim.h"

typedef struct {
    const gt_device* engine;
    gt_facts facts;
    struct ggml_backend_device device;
    struct ggml_backend_buffer_type buffer_type;
} Device;

static Device* devices;
static size_t device_count;

#define DEVICE(holder) ((Device*)(holder)->context)

static bool reported(bool succeeded, const Device* device) {
    if (!succeeded) GGML_LOG_ERROR("%s: %s\n", device->facts.name, gt_last_error());
    return succeeded;
}

// For the functions that cannot tell ggml of a failure, which would then go on with wrong data.
static void required(bool succeeded) {
    if (!succeeded) GGML_ABORT("gemm-tune: %s", gt_last_error());
}

// ---- Buffers

static void free_buffer(ggml_backend_buffer_t buffer) {
    gt_release(buffer->context);
}

static void* get_base(ggml_backend_buffer_t buffer) {
    return (void*)BUFFER_BASE;
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor* tensor, const void* data, size_t offset,
                       size_t size) {
    const gt_layout layout = describe_layout(tensor);
    const gt_place place = describe_place(tensor);
    required(gt_write(&layout, &place, offset, data, size));
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor* tensor, void* data, size_t offset,
                       size_t size) {
    const gt_layout layout = describe_layout(tensor);
    const gt_place place = describe_place(tensor);
    required(gt_read(&layout, &place, offset, data, size));
}

// ggml copies through the host what this declines.
static bool copy_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor* source, struct ggml_tensor* target) {
    if (!source->buffer || source->buffer->buft != buffer->buft || ggml_is_quantized(source->type)) return false;
    const gt_place from = describe_place(source), to = describe_place(target);
    return gt_copy(&from, describe_layout(source).offset, &to, describe_layout(target).offset, ggml_nbytes(source));
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    required(gt_fill(buffer->context, value));
}

static const struct ggml_backend_buffer_i BUFFER = {
    .free_buffer = free_buffer,
    .get_base = get_base,
    .set_tensor = set_tensor,
    .get_tensor = get_tensor,
    .cpy_tensor = copy_tensor,
    .clear = clear,
};

static const char* buffer_type_name(ggml_backend_buffer_type_t type) {
    return DEVICE(type)->facts.name;
}

static ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, size_t size) {
    gt_buffer* buffer = gt_allocate(DEVICE(type)->engine, size);
    return reported(buffer, DEVICE(type)) ? ggml_backend_buffer_init(type, BUFFER, buffer, size) : NULL;
}

static size_t alignment(ggml_backend_buffer_type_t type) {
    return DEVICE(type)->facts.alignment;
}

static size_t max_size(ggml_backend_buffer_type_t type) {
    return DEVICE(type)->facts.max_buffer;
}

static size_t stored_size(ggml_backend_buffer_type_t type, const struct ggml_tensor* tensor) {
    const gt_layout layout = describe_layout(tensor);
    return tensor->view_src ? ggml_nbytes(tensor) : gt_stored_bytes(&layout);
}

static const struct ggml_backend_buffer_type_i BUFFER_TYPE = {
    .get_name = buffer_type_name,
    .alloc_buffer = allocate,
    .get_alignment = alignment,
    .get_max_size = max_size,
    .get_alloc_size = stored_size,
};

// ---- Backends. All of one device share its queue.

static const char* backend_name(ggml_backend_t backend) {
    return DEVICE(backend)->facts.name;
}

static void free_backend(ggml_backend_t backend) {
    reported(gt_finish(DEVICE(backend)->engine), DEVICE(backend));
    free(backend);
}

static void synchronize(ggml_backend_t backend) {
    required(gt_finish(DEVICE(backend)->engine));
}

static bool is_supported(const Device* device, const struct ggml_tensor* node) {
    const gt_operation operation = describe_operation(node);
    return gt_supports(device->engine, &operation);
}

static bool is_on(const Device* device, const struct ggml_tensor* tensor) {
    return tensor->buffer && tensor->buffer->buft == &device->buffer_type;
}

// ggml's scheduler may leave a node that works in place on one backend, and its memory on another.
static bool can_write_in_place(const Device* device, const struct ggml_tensor* node) {
    const bool is_computed = (node->flags & GGML_TENSOR_FLAG_COMPUTE) && describe_operation(node).kind != GT_NOTHING;
    if (!is_computed || (is_on(device, node->view_src) && is_supported(device, node))) return true;
    GGML_LOG_ERROR(
        "%s: it cannot write to %s, of type %s, with %s. If that is a cache, %skeep it on the host (--no-kv-offload)\n",
        device->facts.name, node->view_src->name, ggml_type_name(node->type), ggml_op_desc(node),
        ggml_is_quantized(node->type) ? "give it the type f16, or " : "");
    return false;
}

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph* graph) {
    const Device* device = DEVICE(backend);
    bool is_known = false;
    if (!reported(gt_replay(device->engine, graph->uid, &is_known), device)) return GGML_STATUS_FAILED;
    if (is_known) return GGML_STATUS_SUCCESS;
    for (int index = 0; index < graph->n_nodes; index++) {
        const struct ggml_tensor* node = graph->nodes[index];
        if (node->view_src && !can_write_in_place(device, node)) return GGML_STATUS_FAILED;
    }
    gt_node* nodes = calloc(graph->n_nodes + 1, sizeof *nodes);
    if (!nodes) return GGML_STATUS_ALLOC_FAILED;
    describe_graph(graph, nodes);
    const bool succeeded = reported(gt_compute(device->engine, graph->uid, nodes, graph->n_nodes), device);
    free(nodes);
    return succeeded ? GGML_STATUS_SUCCESS : GGML_STATUS_FAILED;
}

static const struct ggml_backend_i BACKEND = {
    .get_name = backend_name,
    .free = free_backend,
    .synchronize = synchronize,
    .graph_compute = compute,
};

// ---- Devices

static const char* device_name(ggml_backend_dev_t device) {
    return DEVICE(device)->facts.name;
}

static const char* description(ggml_backend_dev_t device) {
    return DEVICE(device)->facts.description;
}

static void memory(ggml_backend_dev_t device, size_t* free, size_t* total) {
    *free = gt_free_memory(DEVICE(device)->engine), *total = DEVICE(device)->facts.memory;
}

static enum ggml_backend_dev_type device_type(ggml_backend_dev_t device) {
    return DEVICE(device)->facts.is_integrated ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void properties(ggml_backend_dev_t device, struct ggml_backend_dev_props* properties) {
    *properties = (struct ggml_backend_dev_props){
        .name = device_name(device),
        .description = description(device),
        .type = device_type(device),
        .device_id = DEVICE(device)->facts.pci_address,
        .caps.mmap_support = true,
    };
    memory(device, &properties->memory_free, &properties->memory_total);
}

static ggml_backend_t new_backend(ggml_backend_dev_t device, const char* parameters) {
    static ggml_guid guid = {'g', 'e', 'm', 'm', '-', 't', 'u', 'n', 'e', 0x8c, 0x1f, 0x52, 0xd7, 0x3b, 0xa4, 0x69};
    Device* own = DEVICE(device);
    ggml_backend_t backend = reported(gt_start(own->engine), own) ? malloc(sizeof *backend) : NULL;
    if (backend) *backend = (struct ggml_backend){.guid = &guid, .iface = BACKEND, .device = device, .context = own};
    return backend;
}

static ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device) {
    return &DEVICE(device)->buffer_type;
}

// A node that works in place must run where its memory is. If the CPU is to compute that memory, the node is declined.
// If the device is, or holds it already, ggml would crash on a node that is declined. So the node is accepted, and its
// graph fails with an error if it cannot be computed.
static bool supports_operation(ggml_backend_dev_t holder, const struct ggml_tensor* node) {
    const Device* device = DEVICE(holder);
    const struct ggml_tensor* target = ggml_op_is_empty(node->op) ? NULL : node->view_src;
    if (target && !target->buffer && target->op != GGML_OP_NONE) return is_supported(device, target);
    return (target && is_on(device, target)) || is_supported(device, node);
}

static bool supports_buffer_type(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    return type == buffer_type(device);
}

static const struct ggml_backend_device_i DEVICE_FUNCTIONS = {
    .get_name = device_name,
    .get_description = description,
    .get_memory = memory,
    .get_type = device_type,
    .get_props = properties,
    .init_backend = new_backend,
    .get_buffer_type = buffer_type,
    .supports_op = supports_operation,
    .supports_buft = supports_buffer_type,
};

// ---- The registry

static const char* registry_name(ggml_backend_reg_t registry) {
    return "GemmTune";
}

static size_t count_devices(ggml_backend_reg_t registry) {
    return device_count;
}

static ggml_backend_dev_t device_at(ggml_backend_reg_t registry, size_t index) {
    return index < device_count ? &devices[index].device : NULL;
}

static struct ggml_backend_reg registry = {
    .api_version = GGML_BACKEND_API_VERSION,
    .iface = {.get_name = registry_name, .get_device_count = count_devices, .get_device = device_at},
};

// What ggml calls once it has loaded the library. After a null, the program goes on without it.
__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void) {
    if (devices) return &registry;
    if (!is_the_expected_ggml()) return NULL;
    if (!gt_count_devices(&device_count)) {
        GGML_LOG_ERROR("gemm-tune: error: %s\n", gt_last_error());
        return NULL;
    }
    devices = calloc(device_count, sizeof *devices);
    for (size_t index = 0; devices && index < device_count; index++) {
        Device* device = &devices[index];
        device->engine = gt_device_at(index);
        device->facts = gt_device_facts(device->engine);
        device->device = (struct ggml_backend_device){.iface = DEVICE_FUNCTIONS, .reg = &registry, .context = device};
        device->buffer_type =
            (struct ggml_backend_buffer_type){.iface = BUFFER_TYPE, .device = &device->device, .context = device};
    }
    return devices ? &registry : NULL;
}
