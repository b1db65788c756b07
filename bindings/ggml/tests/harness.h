// What the test programs share. Each loads the backend as llama.cpp does, and exits with 1 at the first failed check.
#pragma once

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cpu.h"
#include "ggml.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

typedef struct ggml_tensor Tensor;

static inline ggml_backend_t our_backend(void) {
    ggml_backend_load_all();
    ggml_backend_t backend = ggml_backend_init_by_name("GemmTune0", NULL);
    CHECK(backend);
    return backend;
}

static inline struct ggml_context* new_context(void) {
    return ggml_init((struct ggml_init_params){.mem_size = 4 << 20, .no_alloc = true});
}

// The scheduler needs the CPU backend last.
static inline ggml_backend_sched_t new_scheduler(ggml_backend_t first) {
    ggml_backend_t backends[] = {first, ggml_backend_cpu_init()};
    return ggml_backend_sched_new(backends, NULL, 2, GGML_DEFAULT_GRAPH_SIZE, false, true);
}

// Uniform numbers within `spread` of `centre`, from `rand`, in the tensor's type.
static inline void fill(Tensor* tensor, float centre, float spread) {
    float* values = malloc(ggml_nelements(tensor) * sizeof(float));
    void* bytes = malloc(ggml_nbytes(tensor));
    for (int64_t at = 0; at < ggml_nelements(tensor); at++)
        values[at] = centre + spread * (2.0f * rand() / RAND_MAX - 1);
    ggml_quantize_chunk(tensor->type, values, bytes, 0, ggml_nrows(tensor), tensor->ne[0], NULL);
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
    free(values), free(bytes);
}

// |found - expected| / |expected|, which is NaN if either holds one.
static inline double relative_error(const float* found, const float* expected, size_t count) {
    double errors = 0, squares = 0;
    for (size_t at = 0; at < count; at++) {
        errors += pow((double)found[at] - expected[at], 2), squares += pow(expected[at], 2);
    }
    return sqrt(errors / squares);
}
