/* A plain CLBlast program that times each row of a workload, to be run with and without LD_PRELOAD by `compare`.
 *
 * It reads lines of `name,m,n,k,trans_a,trans_b,batch` from standard input, and prints the seconds per call of each.
 * With the argument `listed`, batches go through gemmBatched, with their entries in a random order and an alpha for
 * each. */
#include "timing.h"

#include <math.h>

enum { CHECKED = 256 };

typedef struct {
    size_t m, n, k, batch, lengths[3], *offsets[3];
    char trans_a, trans_b;
    float *data[3], *alphas, *betas;
    cl_mem buffers[3];
} Row;

static cl_command_queue queue;
static int is_listed;

static void call(const void* row) {
    const Row* r = row;
    const CLBlastTranspose ta = r->trans_a == 'T' ? T : N, tb = r->trans_b == 'T' ? T : N;
    const size_t lda = ta == T ? r->m : r->k, ldb = tb == T ? r->k : r->n, *length = r->lengths;
    const cl_mem a = r->buffers[0], b = r->buffers[1], c = r->buffers[2];
    if (r->batch == 1) {
        OK(CLBlastSgemm(ROWS, ta, tb, r->m, r->n, r->k, 1, a, 0, lda, b, 0, ldb, 0, c, 0, r->n, &queue, NULL));
    } else if (is_listed) {
        OK(CLBlastSgemmBatched(ROWS, ta, tb, r->m, r->n, r->k, r->alphas, a, r->offsets[0], lda, b, r->offsets[1], ldb,
                               r->betas, c, r->offsets[2], r->n, r->batch, &queue, NULL));
    } else {
        OK(CLBlastSgemmStridedBatched(ROWS, ta, tb, r->m, r->n, r->k, 1, a, 0, lda, length[0], b, 0, ldb, length[1], 0,
                                      c, 0, r->n, length[2], r->batch, &queue, NULL));
    }
}

static void fill(Row* r, cl_context context, unsigned* seed) {
    const size_t lengths[3] = {r->m * r->k, r->k * r->n, r->m * r->n};
    r->alphas = malloc(r->batch * sizeof(float));
    r->betas = calloc(r->batch, sizeof(float));
    for (size_t entry = 0; entry < r->batch; entry++) r->alphas[entry] = is_listed ? 1 + entry % 3 : 1;
    for (int i = 0; i < 3; i++) {
        const size_t count = (r->lengths[i] = lengths[i]) * r->batch;
        REQUIRE(r->data[i] = malloc(count * sizeof(float)));
        for (size_t at = 0; at < count; at++) r->data[i][at] = i == 2 ? NAN : rand_r(seed) / (RAND_MAX / 2.0f) - 1;
        r->buffers[i] = upload(context, r->data[i], count * sizeof(float));
        r->offsets[i] = malloc(r->batch * sizeof(size_t));
        for (size_t entry = 0; entry < r->batch; entry++) {
            const size_t other = is_listed ? draw(seed, entry + 1) : entry;
            r->offsets[i][entry] = other < entry ? r->offsets[i][other] : 0;
            r->offsets[i][other] = entry * lengths[i];
        }
    }
}

/* All of C must have been written, and a sample of it must be close to the sums in double precision. */
static void check(Row* r, unsigned* seed) {
    const size_t count = r->lengths[2] * r->batch;
    OK(clEnqueueReadBuffer(queue, r->buffers[2], CL_TRUE, 0, count * sizeof(float), r->data[2], 0, NULL, NULL));
    for (size_t at = 0; at < count; at++) REQUIRE(isfinite(r->data[2][at]));
    for (int sample = 0; sample < CHECKED; sample++) {
        const size_t entry = draw(seed, r->batch), i = draw(seed, r->m), j = draw(seed, r->n);
        const float *a = r->data[0] + r->offsets[0][entry], *b = r->data[1] + r->offsets[1][entry];
        double sum = 0, size = 0;
        for (size_t k = 0; k < r->k; k++) {
            const double term = (double)a[r->trans_a == 'T' ? k * r->m + i : i * r->k + k] *
                                b[r->trans_b == 'T' ? j * r->k + k : k * r->n + j];
            sum += term;
            size += fabs(term);
        }
        REQUIRE(fabs(r->data[2][r->offsets[2][entry] + i * r->n + j] / r->alphas[entry] - sum) <= 16 * 0x1p-24 * size);
    }
}

int main(int count, char** arguments) {
    cl_device_id device = find_device(0);
    cl_context context = new_context(1, &device);
    queue = new_queue(context, device, 0);
    is_listed = count > 1 && strcmp(arguments[1], "listed") == 0;
    unsigned seed = 1;
    for (char line[512]; fgets(line, sizeof line, stdin);) {
        Row r;
        if (sscanf(line, "%*[^,],%zu,%zu,%zu,%c,%c,%zu", &r.m, &r.n, &r.k, &r.trans_a, &r.trans_b, &r.batch) != 6) {
            continue;
        }
        fill(&r, context, &seed);
        call(&r);
        check(&r, &seed);
        const double seconds = seconds_per_call(queue, call, &r);
        printf("%zux%zux%zu:%c%c:b%zu %g\n", r.m, r.n, r.k, r.trans_a | 32, r.trans_b | 32, r.batch, seconds);
        for (int i = 0; i < 3; i++) free(r.data[i]), free(r.offsets[i]), clReleaseMemObject(r.buffers[i]);
        free(r.alphas), free(r.betas);
    }
    return 0;
}
