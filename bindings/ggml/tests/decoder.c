// Runs a small decoder with a KV cache on our backend and on ggml's CPU backend: a prompt, and then single tokens.
// Usage: decoder TYPE llama|qwen|mixtral flash|plain. It prints the logits' relative error, and the most splits of a
// graph.
//
// The CPU gets the same weights as `f32`, since it would otherwise quantize its activations and be the less exact.

#include "harness.h"

enum {
    LAYERS = 2,
    WIDTH = 256,
    HIDDEN = 512,
    HEAD = 64,
    HEADS = 4,
    KV_HEADS = 2,
    KV = KV_HEADS * HEAD,
    VOCABULARY = 96
};
enum { CACHE = 48, PROMPT = 21, STEPS = 4, EXPERTS = 6, CHOICES = 2 };

static bool is_qwen, is_mixture, is_flash;

typedef struct {
    Tensor *attention_norm, *q, *k, *v, *q_bias, *k_norm, *o, *mlp_norm, *router, *gate, *down, *up, *keys, *values;
} Layer;

typedef struct {
    Layer layers[LAYERS];
    Tensor *factors, *output;
    struct ggml_context* context;
    ggml_backend_sched_t scheduler;
} Model;

static Model new_model(ggml_backend_t backend, enum ggml_type type) {
    Model model = {.context = new_context(), .scheduler = new_scheduler(backend)};
#define VECTOR(length) ggml_new_tensor_1d(model.context, GGML_TYPE_F32, length)
#define MATRIX(columns, rows) ggml_new_tensor_2d(model.context, type, columns, rows)
#define MLP(columns, rows) ggml_new_tensor_3d(model.context, type, columns, rows, is_mixture ? EXPERTS : 1)
    for (Layer* it = model.layers; it < model.layers + LAYERS; it++) {
        it->attention_norm = VECTOR(WIDTH), it->mlp_norm = VECTOR(WIDTH), it->q_bias = VECTOR(WIDTH),
        it->k_norm = VECTOR(HEAD);
        it->q = MATRIX(WIDTH, WIDTH), it->k = MATRIX(WIDTH, KV), it->v = MATRIX(WIDTH, KV),
        it->o = MATRIX(WIDTH, WIDTH);
        it->gate = MLP(WIDTH, HIDDEN), it->down = MLP(HIDDEN, WIDTH), it->up = MLP(WIDTH, HIDDEN);
        if (is_mixture) it->router = ggml_new_tensor_2d(model.context, GGML_TYPE_F32, WIDTH, EXPERTS);
        it->keys = ggml_new_tensor_2d(model.context, GGML_TYPE_F16, KV, CACHE);
        it->values = ggml_dup_tensor(model.context, it->keys);
    }
    model.factors = VECTOR(HEAD / 2), model.output = MATRIX(WIDTH, VOCABULARY);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(model.context, backend);
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_buffer_clear(buffer, 0);
    return model;
}

// Gives our model random weights, and the CPU's what reading them back gives.
static void fill_models(Model* ours, Model* theirs) {
    Tensor* copy = ggml_get_first_tensor(theirs->context);
    for (Tensor* it = ggml_get_first_tensor(ours->context); it; it = ggml_get_next_tensor(ours->context, it)) {
        if (it->ne[1] != CACHE) fill(it, it->ne[1] == 1, it->ne[1] == 1 ? 0.3f : 0.12f);
        void* bytes = malloc(ggml_nbytes(it));
        ggml_backend_tensor_get(it, bytes, 0, ggml_nbytes(it));
        if (it->type == copy->type) memcpy(copy->data, bytes, ggml_nbytes(it));
        else ggml_get_type_traits(it->type)->to_float(bytes, copy->data, ggml_nelements(it));
        free(bytes);
        copy = ggml_get_next_tensor(theirs->context, copy);
    }
}

typedef struct {
    struct ggml_context* c;
    struct ggml_cgraph* graph;
    Tensor *x, *positions, *cells, *value_cells, *mask, *last, *logits;
} Pass;

static Tensor* normalized(const Pass* pass, Tensor* x, Tensor* weight) {
    return ggml_mul(pass->c, ggml_rms_norm(pass->c, x, 1e-5f), weight);
}

static Tensor* rotated(const Pass* pass, const Model* model, Tensor* x) {
    if (is_qwen)
        return ggml_rope_ext(pass->c, x, pass->positions, NULL, HEAD, GGML_ROPE_TYPE_NEOX, 32, 1e4f, 0.25f, 1, 1, 32,
                             1);
    return ggml_rope_ext(pass->c, x, pass->positions, model->factors, HEAD, GGML_ROPE_TYPE_NORMAL, 0, 5e5f, 1, 0, 1, 0,
                         0);
}

// Without flash attention, the cache holds V transposed.
static Tensor* attention(const Pass* pass, const Model* model, const Layer* layer, Tensor* x) {
    struct ggml_context* c = pass->c;
    const int64_t tokens = x->ne[1];
    Tensor* q = ggml_mul_mat(c, layer->q, x);
    q = rotated(pass, model, ggml_reshape_3d(c, is_qwen ? ggml_add(c, q, layer->q_bias) : q, HEAD, HEADS, tokens));
    Tensor *v = ggml_mul_mat(c, layer->v, x),
           *k = ggml_reshape_3d(c, ggml_mul_mat(c, layer->k, x), HEAD, KV_HEADS, tokens);
    k = rotated(pass, model, is_qwen ? normalized(pass, k, layer->k_norm) : k);
    Tensor* in_order[] = {
        q,
        v,
        k,
        ggml_set_rows(c, layer->keys, ggml_view_2d(c, k, KV, tokens, k->nb[2], 0), pass->cells),
        is_flash ? ggml_set_rows(c, layer->values, v, pass->cells)
                 : ggml_set_rows(c, ggml_reshape_2d(c, layer->values, 1, KV * CACHE),
                                 ggml_reshape_2d(c, v, 1, KV * tokens), pass->value_cells),
    };
    for (int at = 0; at < 5; at++) ggml_build_forward_expand(pass->graph, in_order[at]);

#define BY_HEADS(tensor) ggml_permute(c, tensor, 0, 2, 1, 3)
    q = BY_HEADS(q), k = BY_HEADS(ggml_reshape_3d(c, layer->keys, HEAD, KV_HEADS, CACHE));
    if (is_flash) {
        v = BY_HEADS(ggml_reshape_3d(c, layer->values, HEAD, KV_HEADS, CACHE));
        return ggml_reshape_2d(c, ggml_flash_attn_ext(c, q, k, v, pass->mask, 0.125f, 0, 0), WIDTH, tokens);
    }
    Tensor* weights = ggml_soft_max_ext(c, ggml_mul_mat(c, k, q), pass->mask, 0.125f, 0);
    v = ggml_reshape_3d(c, layer->values, CACHE, HEAD, KV_HEADS);
    return ggml_cont_2d(c, BY_HEADS(ggml_mul_mat(c, v, weights)), WIDTH, tokens);
}

static Tensor* mlp(struct ggml_context* c, const Layer* layer, Tensor* x) {
    Tensor* hidden = ggml_swiglu_split(c, ggml_mul_mat(c, layer->gate, x), ggml_mul_mat(c, layer->up, x));
    return ggml_mul_mat(c, layer->down, hidden);
}

// Each token takes the experts with the best scores, and weighs them by their shares of those.
static Tensor* mixture(struct ggml_context* c, const Layer* layer, Tensor* x) {
    const int64_t tokens = x->ne[1];
    Tensor *scores = ggml_soft_max(c, ggml_mul_mat(c, layer->router, x)), *ids = ggml_argsort_top_k(c, scores, CHOICES);
    Tensor* shares = ggml_get_rows(c, ggml_reshape_3d(c, scores, 1, EXPERTS, tokens), ids);
    shares = ggml_reshape_2d(c, shares, CHOICES, tokens);
    shares = ggml_div(c, shares, ggml_clamp(c, ggml_sum_rows(c, shares), 0x1p-14, INFINITY));

    x = ggml_reshape_3d(c, x, WIDTH, 1, tokens);
    x = ggml_swiglu_split(c, ggml_mul_mat_id(c, layer->gate, x, ids), ggml_mul_mat_id(c, layer->up, x, ids));
    x = ggml_mul(c, ggml_mul_mat_id(c, layer->down, x, ids), ggml_reshape_3d(c, shares, 1, CHOICES, tokens));
#define CHOICE(number) ggml_view_2d(c, x, WIDTH, tokens, x->nb[2], (number) * x->nb[1])
    return ggml_add(c, CHOICE(0), CHOICE(1));
}

static Tensor* input(const Pass* pass, enum ggml_type type, int64_t columns, int64_t rows) {
    Tensor* tensor = ggml_new_tensor_2d(pass->c, type, columns, rows);
    return ggml_set_input(tensor), tensor;
}

static Pass new_pass(const Model* model, int tokens) {
    Pass pass = {.c = new_context()};
    struct ggml_context* c = pass.c;
    pass.graph = ggml_new_graph(c);
    pass.positions = input(&pass, GGML_TYPE_I32, tokens, 1), pass.last = input(&pass, GGML_TYPE_I32, 1, 1);
    pass.cells = input(&pass, GGML_TYPE_I64, tokens, 1), pass.value_cells = input(&pass, GGML_TYPE_I64, KV * tokens, 1);
    pass.mask = input(&pass, GGML_TYPE_F16, CACHE, tokens);
    Tensor* x = pass.x = input(&pass, GGML_TYPE_F32, WIDTH, tokens);
    for (const Layer* it = model->layers; it < model->layers + LAYERS; it++) {
        x = ggml_add(c, ggml_mul_mat(c, it->o, attention(&pass, model, it, normalized(&pass, x, it->attention_norm))),
                     x);
        x = ggml_add(c, (is_mixture ? mixture : mlp)(c, it, normalized(&pass, x, it->mlp_norm)), x);
    }
    pass.logits = ggml_mul_mat(c, model->output, ggml_get_rows(c, x, pass.last));
    ggml_set_output(pass.logits);
    ggml_build_forward_expand(pass.graph, pass.logits);
    ggml_backend_sched_reset(model->scheduler);
    CHECK(ggml_backend_sched_alloc_graph(model->scheduler, pass.graph));
    return pass;
}

static void run(const Model* model, const Pass* pass, int first, float logits[VOCABULARY]) {
    const int32_t tokens = pass->x->ne[1], last = tokens - 1;
    int32_t positions[PROMPT];
    int64_t cells[PROMPT], value_cells[PROMPT][KV];
    ggml_fp16_t mask[PROMPT][CACHE];
    for (int token = 0; token < tokens; token++) {
        cells[token] = positions[token] = first + token;
        for (int at = 0; at < KV; at++) value_cells[token][at] = at * CACHE + first + token;
        for (int at = 0; at < CACHE; at++) mask[token][at] = ggml_fp32_to_fp16(at <= first + token ? 0 : -INFINITY);
    }
#define SET(name, data) if (pass->name->buffer) ggml_backend_tensor_set(pass->name, data, 0, ggml_nbytes(pass->name))
    SET(positions, positions);
    SET(cells, cells);
    SET(value_cells, value_cells);
    SET(mask, mask);
    SET(last, &last);
    srand(first + 2), fill(pass->x, 0, 1);
    CHECK(ggml_backend_sched_graph_compute(model->scheduler, pass->graph) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(pass->logits, logits, 0, VOCABULARY * sizeof(float));
}

// The last steps reuse one graph, as llama.cpp does. Returns the most splits.
static int decode(const Model* model, float logits[1 + STEPS][VOCABULARY]) {
    Pass pass = new_pass(model, PROMPT);
    run(model, &pass, 0, logits[0]);
    int splits = ggml_backend_sched_get_n_splits(model->scheduler);
    for (int step = 0; step < STEPS; step++) {
        if (step < 2) ggml_free(pass.c), pass = new_pass(model, 1);
        run(model, &pass, PROMPT + step, logits[1 + step]);
        splits = fmax(splits, ggml_backend_sched_get_n_splits(model->scheduler));
    }
    return splits;
}

int main(int count, char** words) {
    CHECK(count == 4);
    enum ggml_type type = 0;
    while (!ggml_type_name(type) || strcmp(ggml_type_name(type), words[1]) != 0) type++;
    is_qwen = strcmp(words[2], "qwen") == 0, is_mixture = strcmp(words[2], "mixtral") == 0;
    is_flash = strcmp(words[3], "flash") == 0;
    Model ours = new_model(our_backend(), type), theirs = new_model(ggml_backend_cpu_init(), GGML_TYPE_F32);
    fill_models(&ours, &theirs);
    static float found[1 + STEPS][VOCABULARY], expected[1 + STEPS][VOCABULARY];
    const int splits = decode(&ours, found);
    decode(&theirs, expected);
    printf("%g %d\n", relative_error(found[0], expected[0], (1 + STEPS) * VOCABULARY), splits);
}
