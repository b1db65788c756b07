// What a program may ask of the backend beyond a decoder's graph. Usage: scenarios NAME

#include "harness.h"

static void devices(void) {
    ggml_backend_load_all();
    for (size_t index = 0; index < ggml_backend_dev_count(); index++)
        puts(ggml_backend_dev_name(ggml_backend_dev_get(index)));
}

// Quantized rows are repacked on the device, but any range of their bytes reads and writes as on the host.
static void bytes(void) {
    enum { ROWS = 5, ROW_BYTES = 2 * 210 };
    struct ggml_context* c = new_context();
    Tensor *weights = ggml_new_tensor_2d(c, GGML_TYPE_Q6_K, 512, ROWS), *after = ggml_new_tensor_1d(c, GGML_TYPE_I8, 1);
    Tensor* last_rows = ggml_view_2d(c, weights, 512, 2, ROW_BYTES, 3 * ROW_BYTES);
    CHECK(ggml_backend_alloc_ctx_tensors(c, our_backend()));
    uint8_t expected[ROWS * ROW_BYTES], found[ROWS * ROW_BYTES];
    for (size_t at = 0; at < sizeof expected; at++) expected[at] = rand();
    ggml_backend_tensor_memset(after, 7, 0, 1);
    const size_t cuts[] = {0, 1, 500, 2 * ROW_BYTES, 4 * ROW_BYTES, sizeof expected};
    for (int part = 4; part >= 0; part--)
        ggml_backend_tensor_set(weights, expected + cuts[part], cuts[part], cuts[part + 1] - cuts[part]);
    ggml_backend_tensor_get(weights, found, 0, sizeof found);
    CHECK(memcmp(found, expected, sizeof found) == 0);
    ggml_backend_tensor_get(last_rows, found, 11, 600);
    CHECK(memcmp(found, expected + 3 * ROW_BYTES + 11, 600) == 0);
    ggml_backend_tensor_get(after, found, 0, 1);
    CHECK(found[0] == 7);
}

static size_t free_memory(ggml_backend_t backend) {
    size_t free, total;
    ggml_backend_dev_memory(ggml_backend_get_device(backend), &free, &total);
    CHECK(free < total);
    return free;
}

// A buffer is counted until it is freed, even after a graph has used it.
static void memory(void) {
    ggml_backend_t backend = our_backend();
    const size_t before = free_memory(backend), size = 32 << 20;
    struct ggml_context* c = new_context();
    struct ggml_cgraph* graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, ggml_cont(c, ggml_new_tensor_1d(c, GGML_TYPE_F32, size / 8)));
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(c, backend);
    CHECK(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);
    CHECK(free_memory(backend) == before - size);
    CHECK(!ggml_backend_alloc_buffer(backend, before));
    ggml_backend_buffer_free(buffer);
    CHECK(free_memory(backend) == before);
}

// Weights of `f16` that pick out each activation, times a half.
static Tensor* halving(struct ggml_context* c, ggml_backend_t backend) {
    static ggml_fp16_t values[64][64];
    for (int at = 0; at < 64; at++) values[at][at] = ggml_fp32_to_fp16(0.5f);
    Tensor* weights = ggml_new_tensor_2d(c, GGML_TYPE_F16, 64, 64);
    ggml_backend_buffer_set_usage(ggml_backend_alloc_ctx_tensors(c, backend), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_tensor_set(weights, values, 0, sizeof values);
    return weights;
}

static float activations[40 * 64], results[40 * 64];

// Halves twice the activations, through a scheduler that shows `observe` the matmul if it is given.
static void double_and_halve(enum ggml_prec precision, ggml_backend_sched_eval_callback observe) {
    ggml_backend_t backend = our_backend();
    struct ggml_context *persistent = new_context(), *c = new_context();
    Tensor *x = ggml_new_tensor_2d(c, GGML_TYPE_F32, 64, 40),
           *y = ggml_mul_mat(c, halving(persistent, backend), ggml_cont(c, ggml_add(c, x, x)));
    ggml_set_input(x), ggml_set_output(y), ggml_prec_set_src(y, precision, 1);
    struct ggml_cgraph* graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, y);
    ggml_backend_sched_t scheduler = new_scheduler(backend);
    ggml_backend_sched_set_eval_callback(scheduler, observe, NULL);
    CHECK(ggml_backend_sched_alloc_graph(scheduler, graph));
    CHECK(ggml_backend_sched_get_tensor_backend(scheduler, y) == backend);
    for (int at = 0; at < 40 * 64; at++) activations[at] = 1e9f + rand() % 1000000 * 1e3f;
    ggml_backend_tensor_set(x, activations, 0, sizeof activations);
    CHECK(ggml_backend_sched_graph_compute(scheduler, graph) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(y, results, 0, sizeof results);
}

// Activations far beyond `f16` keep its precision by default, and all their bits if the flag asks for that.
static void precision(void) {
    double_and_halve(GGML_PREC_UNDEFINED, NULL);
    CHECK(relative_error(results, activations, 40 * 64) < 0x1p-11);
    double_and_halve(GGML_PREC_F32, NULL);
    CHECK(memcmp(results, activations, sizeof results) == 0);
}

static int observations;

static bool read_activations(Tensor* node, bool is_asked, void* unused) {
    if (is_asked) return node->op == GGML_OP_MUL_MAT;
    ggml_backend_tensor_get(node->src[1], results, 0, sizeof results);
    for (int at = 0; at < 40 * 64; at++) CHECK(results[at] == 2 * activations[at]);
    return ++observations;
}

// As in llama-imatrix, a callback reads what fusion would otherwise never store.
static void observed(void) {
    double_and_halve(GGML_PREC_UNDEFINED, read_activations);
    CHECK(observations == 1);
}

static enum ggml_status compute(ggml_backend_sched_t scheduler, struct ggml_context* c, Tensor* result) {
    struct ggml_cgraph* graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, result);
    ggml_backend_sched_reset(scheduler);
    return ggml_backend_sched_graph_compute(scheduler, graph);
}

// An operation that the backend lacks runs on the CPU, unless it writes to the device's memory.
static void declined(void) {
    ggml_backend_t backend = our_backend();
    struct ggml_context *persistent = new_context(), *c = new_context();
    Tensor* cache = ggml_set_name(ggml_new_tensor_2d(persistent, GGML_TYPE_Q8_0, 64, 64), "cache");
    Tensor* means = ggml_mean(c, ggml_cast(c, halving(persistent, backend), GGML_TYPE_F32));
    ggml_backend_sched_t scheduler = new_scheduler(backend);
    CHECK(compute(scheduler, c, means) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(means, results, 0, ggml_nbytes(means));
    CHECK(results[0] == 0.5f / 64 && results[63] == 0.5f / 64);

    CHECK(compute(scheduler, c, ggml_cpy(c, ggml_new_tensor_2d(c, GGML_TYPE_F32, 64, 64), cache)) ==
          GGML_STATUS_FAILED);
}

// A node that works in place runs where its memory is, or fails. A recurrent model clears its state so.
static void in_place(void) {
    ggml_backend_t backend = our_backend();
    struct ggml_context *persistent = new_context(), *c = new_context();
    Tensor *state = ggml_new_tensor_2d(persistent, GGML_TYPE_F32, 64, 1), *weights = halving(persistent, backend);
    ggml_backend_tensor_memset(state, 0xFF, 0, ggml_nbytes(state));
    ggml_backend_sched_t scheduler = new_scheduler(backend);
    CHECK(compute(scheduler, c, ggml_fill_inplace(c, state, 8)) == GGML_STATUS_SUCCESS);

    Tensor* sum = ggml_add_inplace(c, ggml_sqrt(c, ggml_mul_mat(c, weights, state)), state);
    CHECK(compute(scheduler, c, sum) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(sum, results, 0, ggml_nbytes(sum));
    CHECK(results[0] == 10 && results[63] == 10);
    CHECK(compute(scheduler, c, ggml_sqrt_inplace(c, ggml_mul_mat(c, weights, state))) == GGML_STATUS_FAILED);
}

enum { TOKENS = 5, CHOICES = 3, EXPERTS = 4, CHOSEN = TOKENS * CHOICES * 64 };

// One GEMM for a gate and an up projection, an activation that is not 0 at 0, and a down projection. It gives the
// activation's rows, and then the down projection's.
static void run_experts(ggml_backend_t backend, float* found) {
    static const int32_t chosen[TOKENS][CHOICES] = {{3, -1, 0}, {-1, -1, -1}, {0, 3, 1}, {1, 0, -1}, {3, 3, 0}};
    struct ggml_context* c = new_context();
    Tensor *gate_and_up = ggml_new_tensor_3d(c, GGML_TYPE_F32, 64, 128, EXPERTS),
           *down = ggml_new_tensor_3d(c, GGML_TYPE_F32, 64, 64, EXPERTS),
           *x = ggml_new_tensor_3d(c, GGML_TYPE_F32, 64, 1, TOKENS),
           *ids = ggml_new_tensor_2d(c, GGML_TYPE_I32, CHOICES, TOKENS);
    Tensor* hidden = ggml_sigmoid(c, ggml_swiglu(c, ggml_mul_mat_id(c, gate_and_up, x, ids)));
    Tensor* y = ggml_mul_mat_id(c, down, hidden, ids);
    ggml_set_output(hidden), ggml_set_output(y);
    CHECK(ggml_backend_alloc_ctx_tensors(c, backend));
    srand(1), fill(gate_and_up, 0, 0.3f), fill(down, 0, 1), fill(x, 0, 1), fill(y, 9, 0);
    ggml_backend_tensor_set(ids, chosen, 0, sizeof chosen);
    struct ggml_cgraph* graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, y);
    CHECK(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(hidden, found, 0, ggml_nbytes(hidden));
    ggml_backend_tensor_get(y, found + CHOSEN, 0, ggml_nbytes(y));
}

// An expert of -1 gives a row of zeros, and what a program reads between two projections is there.
static void skipped_experts(void) {
    run_experts(our_backend(), results);
    run_experts(ggml_backend_cpu_init(), activations);
    CHECK(relative_error(results, activations, 2 * CHOSEN) < 1e-5);
    CHECK(results[64] == 0.5f && results[CHOSEN + 64] == 0);
}

int main(int count, char** words) {
#define SCENARIO(name) if (count == 2 && strcmp(words[1], #name) == 0) return name(), 0
    SCENARIO(devices);
    SCENARIO(bytes);
    SCENARIO(memory);
    SCENARIO(precision);
    SCENARIO(observed);
    SCENARIO(declined);
    SCENARIO(in_place);
    SCENARIO(skipped_experts);
    return 2;
}
