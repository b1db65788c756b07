// What the shim's files share.
#pragma once

#include "engine.h"
#include "ggml-backend-impl.h"
#include "ggml-impl.h"

// A buffer has no address that the host could use. ggml only adds offsets to this one.
#define BUFFER_BASE ((uintptr_t)0x1000)

// describe.c
gt_layout describe_layout(const struct ggml_tensor* tensor);
gt_place describe_place(const struct ggml_tensor* tensor);
gt_operation describe_operation(const struct ggml_tensor* node);
void describe_graph(const struct ggml_cgraph* graph, gt_node* nodes);

// version.c: whether the running ggml is the one that the shim was compiled for. If not, it says so.
bool is_the_expected_ggml(void);
