// What the shim's files share.
#pragma once

#include "engine.h"
#include "ggml-backend-impl.h"
#include "ggml-impl.h"

// All that the shim calls in ggml. The references are weak, so that a ggml which lacks one still loads the library, and
// version.c can say what to do.
#define GGML_FUNCTIONS(X) \
    X(ggml_abort) X(ggml_backend_buffer_get_type) X(ggml_backend_buffer_init) X(ggml_backend_buft_get_device) \
    X(ggml_backend_dev_backend_reg) X(ggml_backend_get_device) X(ggml_commit) X(ggml_get_glu_op) \
    X(ggml_get_unary_op) X(ggml_is_empty) X(ggml_is_quantized) X(ggml_log_internal) X(ggml_nbytes) X(ggml_op_desc) \
    X(ggml_op_name) X(ggml_prec_get_acc) X(ggml_prec_get_src) X(ggml_rope_get_truncate) X(ggml_rope_yarn_corr_dims) \
    X(ggml_tensor_overhead) X(ggml_type_name) X(ggml_version)
#define WEAK(function) extern __typeof__(function) function __attribute__((weak));
GGML_FUNCTIONS(WEAK)

// A buffer has no address that the host could use. ggml only adds offsets to this one.
#define BUFFER_BASE ((uintptr_t)0x1000)

// describe.c
const struct ggml_tensor* base_of(const struct ggml_tensor* tensor);
gt_layout describe_layout(const struct ggml_tensor* tensor);
gt_place describe_place(const struct ggml_tensor* tensor);
gt_operation describe_operation(const struct ggml_tensor* node);
void describe_graph(const struct ggml_cgraph* graph, gt_node* nodes);

// version.c: whether the running ggml is the one that the shim was compiled for. If not, it says so.
bool is_the_expected_ggml(void);
