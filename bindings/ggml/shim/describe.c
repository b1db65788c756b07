// Describes ggml's tensors and nodes in the terms of engine.h. Only this file knows where a node keeps its parameters.

#include <stdio.h>

#include "shim.h"

_Static_assert(GGML_MAX_DIMS == 4 && GGML_MAX_SRC <= GT_SOURCES, "this ggml's tensors are larger than engine.h's");

const struct ggml_tensor* base_of(const struct ggml_tensor* tensor) {
    return tensor->view_src ? tensor->view_src : tensor;
}

gt_layout describe_layout(const struct ggml_tensor* tensor) {
    const struct ggml_tensor* base = base_of(tensor);
    gt_layout layout = {
        .type = tensor->type,
        .offset = tensor->view_src ? tensor->view_offs : 0,
        .base_bytes = ggml_nbytes(base),
        .base_row_length = base->ne[0],
    };
    for (int axis = 0; axis < 4; axis++) {
        layout.lengths[axis] = tensor->ne[axis], layout.strides[axis] = tensor->nb[axis];
    }
    return layout;
}

gt_place describe_place(const struct ggml_tensor* tensor) {
    const struct ggml_tensor* base = base_of(tensor);
    return (gt_place){base->buffer->context, (uintptr_t)base->data - BUFFER_BASE, base};
}

static const char* unary_expression(enum ggml_unary_op op) {
    switch (op) {
        case GGML_UNARY_OP_RELU: return "relu(a)";
        case GGML_UNARY_OP_SILU: return "silu(a)";
        case GGML_UNARY_OP_GELU: return "gelu_tanh(a)";
        case GGML_UNARY_OP_GELU_ERF: return "gelu(a)";
        case GGML_UNARY_OP_TANH: return "tanh(a)";
        case GGML_UNARY_OP_SIGMOID: return "sigmoid(a)";
        default: return NULL;
    }
}

static const char* gated_expression(enum ggml_glu_op op) {
    switch (op) {
        case GGML_GLU_OP_REGLU: return "relu(a)*b";
        case GGML_GLU_OP_SWIGLU: return "silu(a)*b";
        case GGML_GLU_OP_GEGLU: return "gelu_tanh(a)*b";
        case GGML_GLU_OP_GEGLU_ERF: return "gelu(a)*b";
        default: return NULL;
    }
}

static gt_kind map(gt_operation* operation, const char* expression) {
    if (!expression) return GT_UNSUPPORTED;
    snprintf(operation->expression, sizeof operation->expression, "%s", expression);
    return GT_MAP;
}

// With one source, the gate is one half of each row.
static gt_kind gated(gt_operation* operation, const struct ggml_tensor* node) {
    if (!node->src[1]) {
        operation->operands[0].lengths[0] = node->ne[0];
        operation->operands[1] = operation->operands[0];
        operation->operands[ggml_get_op_params_i32(node, 1) ? 0 : 1].offset += node->ne[0] * node->src[0]->nb[0];
    }
    return map(operation, gated_expression(ggml_get_glu_op(node)));
}

// The second source of a copy is its result, which it does not read.
static gt_kind copy(gt_operation* operation) {
    operation->operands[1] = (gt_layout){0};
    return GT_COPY;
}

// Accumulators are always of f32. A caller who insists on that gets activations of f32 too.
static gt_kind matmul(gt_operation* operation, const struct ggml_tensor* node) {
    const enum ggml_prec least = ggml_prec_get_src(node, 1);
    const bool is_wide = least == GGML_PREC_F32 || ggml_prec_get_acc(node) == GGML_PREC_F32;
    operation->parameters[0] = is_wide ? GT_NEVER_NARROW : least == GGML_PREC_BF16 ? GT_TO_BF16 : GT_TO_16_BITS;
    return node->op == GGML_OP_MUL_MAT ? GT_MATMUL : GT_EXPERTS;
}

static gt_kind argsort(gt_operation* operation, const struct ggml_tensor* node) {
    operation->parameters[0] = ggml_get_op_params_i32(node, 0) == GGML_SORT_ORDER_DESC;
    return GT_ARGSORT;
}

static gt_kind rope(gt_operation* operation, const struct ggml_tensor* node) {
    const int rotated = ggml_get_op_params_i32(node, 1), mode = ggml_get_op_params_i32(node, 2);
    const int original_context = ggml_get_op_params_i32(node, 4), offset = ggml_get_op_params_i32(node, 15);
    float* parameters = operation->parameters;
    parameters[GT_ROTATED] = rotated;
    parameters[GT_IS_INTERLEAVED] = mode == GGML_ROPE_TYPE_NORMAL;
    parameters[GT_FREQUENCY_BASE] = ggml_get_op_params_f32(node, 5);
    parameters[GT_FREQUENCY_SCALE] = ggml_get_op_params_f32(node, 6);
    parameters[GT_YARN_EXTRAPOLATION] = ggml_get_op_params_f32(node, 7);
    parameters[GT_MAGNITUDE] = ggml_get_op_params_f32(node, 8);
    ggml_rope_yarn_corr_dims(rotated, original_context, parameters[GT_FREQUENCY_BASE], ggml_get_op_params_f32(node, 9),
                             ggml_get_op_params_f32(node, 10), ggml_rope_get_truncate(node),
                             &parameters[GT_YARN_FIRST]);
    return (mode == GGML_ROPE_TYPE_NORMAL || mode == GGML_ROPE_TYPE_NEOX) && offset == 0 ? GT_ROPE : GT_UNSUPPORTED;
}

// `kind`, unless the node has more sources than these, or one of the first `zeros` parameters after its scale is set.
// Those are attention sinks, lists of cache rows, ALiBi and soft-capping.
static gt_kind plain(gt_kind kind, const struct ggml_tensor* node, int sources, int zeros) {
    for (int source = sources; source < GGML_MAX_SRC; source++) {
        if (node->src[source]) return GT_UNSUPPORTED;
    }
    for (int parameter = 1; parameter <= zeros; parameter++) {
        if (ggml_get_op_params_f32(node, parameter) != 0) return GT_UNSUPPORTED;
    }
    return kind;
}

static gt_kind kind_of(gt_operation* operation, const struct ggml_tensor* node) {
    if (ggml_op_is_empty(node->op) || ggml_is_empty(node)) return GT_NOTHING;
    for (int parameter = 0; parameter < 2; parameter++) {
        operation->parameters[parameter] = ggml_get_op_params_f32(node, parameter);
    }
    switch (node->op) {
        case GGML_OP_ADD: return map(operation, "a+b");
        case GGML_OP_MUL: return map(operation, "a*b");
        case GGML_OP_DIV: return map(operation, "a/b");
        case GGML_OP_CLAMP: return map(operation, "clamp(a,p,q)");
        case GGML_OP_SCALE: return map(operation, "a*p+q");
        case GGML_OP_FILL: return map(operation, "p");
        case GGML_OP_UNARY: return map(operation, unary_expression(ggml_get_unary_op(node)));
        case GGML_OP_GLU: return gated(operation, node);
        case GGML_OP_CPY:
        case GGML_OP_DUP:
        case GGML_OP_CONT: return copy(operation);
        case GGML_OP_MUL_MAT:
        case GGML_OP_MUL_MAT_ID: return plain(matmul(operation, node), node, 3, 0);
        case GGML_OP_SUM_ROWS: return GT_SUM_ROWS;
        case GGML_OP_ARGSORT: return argsort(operation, node);
        case GGML_OP_GET_ROWS: return GT_GATHER;
        case GGML_OP_SET_ROWS: return ggml_is_empty(node->src[0]) ? GT_NOTHING : GT_SCATTER;
        case GGML_OP_SOFT_MAX: return plain(GT_SOFTMAX, node, 2, 1);
        case GGML_OP_RMS_NORM: return plain(GT_RMS_NORM, node, 1, 0);
        case GGML_OP_NORM: return plain(GT_LAYER_NORM, node, 1, 0);
        case GGML_OP_ROPE: return rope(operation, node);
        case GGML_OP_FLASH_ATTN_EXT: return plain(GT_ATTENTION, node, 4, 2);
        default: return GT_UNSUPPORTED;
    }
}

gt_operation describe_operation(const struct ggml_tensor* node) {
    gt_operation operation = {.result = describe_layout(node)};
    for (int source = 0; source < GT_OPERANDS; source++) {
        if (node->src[source]) operation.operands[source] = describe_layout(node->src[source]);
    }
    operation.kind = kind_of(&operation, node);
    return operation;
}

static void describe_node(const struct ggml_cgraph* graph, int index, gt_node* described) {
    const struct ggml_tensor* node = graph->nodes[index];
    *described = (gt_node){
        .result.base = base_of(node),
        .id = node,
        .uses = graph->use_counts ? ggml_node_get_use_count(graph, index) : 0,
        .is_output = (node->flags & GGML_TENSOR_FLAG_OUTPUT) != 0,
    };
    for (int source = 0; source < GGML_MAX_SRC; source++) described->sources[source] = node->src[source];
    if (node->flags & GGML_TENSOR_FLAG_COMPUTE) described->operation = describe_operation(node);
    if (described->operation.kind <= GT_UNSUPPORTED) return;
    described->result = describe_place(node);
    for (int source = 0; source < GT_OPERANDS; source++) {
        // The two operands of a gated activation may be halves of one source.
        const struct ggml_tensor* operand = node->src[source] ? node->src[source] : node->src[0];
        if (described->operation.operands[source].lengths[0] > 0) described->operands[source] = describe_place(operand);
    }
}

void describe_graph(const struct ggml_cgraph* graph, gt_node* nodes) {
    for (int index = 0; index < graph->n_nodes; index++) describe_node(graph, index, &nodes[index]);
    // The scheduler stops after a node that a callback wants to see, and the callback may read that node's sources too,
    // as llama-imatrix does. Leaving them out makes them count as read by something else.
    const bool is_observed = graph->size == 0 && graph->uid == 0;
    if (is_observed && graph->n_nodes > 0) memset(nodes[graph->n_nodes - 1].sources, 0, sizeof nodes->sources);
}
