/* A plain CLBlast program that times the routines on square f32 matrices, to be run by `compare`.
 *
 * It reads lines such as `trsm 1024` from standard input, and prints the seconds per call of each. Matrices are
 * row-major and not transposed, triangles are the lower ones, and A is on the left. Each argument sets the parameters
 * of one of CLBlast's kernels, as in `Xgemv,WGS1=32,WPT1=1`. */
#include "timing.h"

#include <math.h>

enum { GEMM, GEMV, GER, SYMM, SYRK, TRMM, TRSM, ROUTINES, CHECKED = 256, MAX_PARAMETERS = 32 };
static const char* NAMES[] = {"gemm", "gemv", "ger", "symm", "syrk", "trmm", "trsm"};

/* C starts as a copy of B. A vector is the first row of its matrix. */
typedef struct {
    int routine;
    size_t n;
    float *a, *b, *c;
    cl_mem on_a, on_b, on_c;
} Job;

static cl_command_queue queue;

static void call(const void* arguments) {
    const Job* job = arguments;
    const size_t n = job->n;
#define MATRIX(name) job->on_##name, 0, n
#define VECTOR(name) job->on_##name, 0, 1
#define LOWER CLBlastTriangleLower
#define TRIANGULAR ROWS, CLBlastSideLeft, LOWER, N, CLBlastDiagonalNonUnit, n, n, 1, MATRIX(a), MATRIX(c)
#define CASE(routine, name, ...) case routine: OK(CLBlastS##name(__VA_ARGS__, &queue, NULL)); break;
    switch (job->routine) {
        CASE(GEMM, gemm, ROWS, N, N, n, n, n, 1, MATRIX(a), MATRIX(b), 0, MATRIX(c))
        CASE(GEMV, gemv, ROWS, N, n, n, 1, MATRIX(a), VECTOR(b), 0, VECTOR(c))
        CASE(GER, ger, ROWS, n, n, 1, VECTOR(a), VECTOR(b), MATRIX(c))
        CASE(SYMM, symm, ROWS, CLBlastSideLeft, LOWER, n, n, 1, MATRIX(a), MATRIX(b), 0, MATRIX(c))
        CASE(SYRK, syrk, ROWS, LOWER, N, n, n, 1, MATRIX(a), 0, MATRIX(c))
        CASE(TRMM, trmm, TRIANGULAR)
        CASE(TRSM, trsm, TRIANGULAR)
    }
}

/* Term k of the sum that gives element (i, j) of C. For trsm, the sum gives that of B. */
static double term(const Job* job, size_t i, size_t j, size_t k) {
#define AT(name, row, column) (double)job->name[(row) * job->n + (column)]
    switch (job->routine) {
        case GEMV: return i == 0 ? AT(a, j, k) * AT(b, 0, k) : k == 0 ? AT(b, i, j) : 0;
        case GER: return k == 0 ? AT(a, 0, i) * AT(b, 0, j) : k == 1 ? AT(b, i, j) : 0;
        case SYMM: return (k <= i ? AT(a, i, k) : AT(a, k, i)) * AT(b, k, j);
        case SYRK: return j <= i ? AT(a, i, k) * AT(a, j, k) : k == 0 ? AT(b, i, j) : 0;
        case TRMM: return k <= i ? AT(a, i, k) * AT(b, k, j) : 0;
        case TRSM: return k <= i ? AT(a, i, k) * AT(c, k, j) : 0;
        default: return AT(a, i, k) * AT(b, k, j);
    }
}

static void check(Job* job, unsigned* seed) {
    const size_t n = job->n;
    OK(clEnqueueReadBuffer(queue, job->on_c, CL_TRUE, 0, n * n * sizeof(float), job->c, 0, NULL, NULL));
    for (int sample = 0; sample < CHECKED; sample++) {
        const size_t i = sample % 2 ? draw(seed, n) : 0, j = draw(seed, n);
        double sum = 0, size = 0;
        for (size_t k = 0; k < n; k++) sum += term(job, i, j, k), size += fabs(term(job, i, j, k));
        REQUIRE(fabs((job->routine == TRSM ? job->b : job->c)[i * n + j] - sum) <= 256 * 0x1p-24 * size);
    }
}

/* A triangular A has ones on its diagonal, and the rest is scaled so that results neither overflow nor vanish. */
static void scale_triangle(Job* job, float factor) {
    const size_t count = job->n * job->n;
    if (job->routine != TRMM && job->routine != TRSM) return;
    for (size_t at = 0; at < count; at++) job->a[at] = at % (job->n + 1) ? job->a[at] * factor : 1;
    OK(clEnqueueWriteBuffer(queue, job->on_a, CL_TRUE, 0, count * sizeof(float), job->a, 0, NULL, NULL));
}

static void override_parameters(cl_device_id device, char* text) {
    const char *kernel = strtok(text, ","), *names[MAX_PARAMETERS];
    size_t values[MAX_PARAMETERS], count = 0;
    for (const char *name, *value; (name = strtok(NULL, "=")); count++) {
        REQUIRE(count < MAX_PARAMETERS && (value = strtok(NULL, ",")));
        names[count] = name, values[count] = strtoul(value, NULL, 10);
    }
    OK(CLBlastOverrideParameters(device, kernel, CLBlastPrecisionSingle, count, names, values));
}

int main(int argc, char** argv) {
    cl_device_id device = find_device(0);
    for (int at = 1; at < argc; at++) override_parameters(device, argv[at]);
    cl_context context = new_context(1, &device);
    queue = new_queue(context, device, 0);
    unsigned seed = 1;
    char name[16];
    for (Job job; scanf("%15s %zu", name, &job.n) == 2;) {
        for (job.routine = 0; job.routine < ROUTINES && strcmp(name, NAMES[job.routine]) != 0;) job.routine++;
        const size_t count = job.n * job.n, bytes = count * sizeof(float);
        REQUIRE(job.routine < ROUTINES && job.n > 1 && (job.a = malloc(3 * bytes)));
        job.b = job.a + count, job.c = job.b + count;
        for (size_t at = 0; at < 2 * count; at++) job.a[at] = rand_r(&seed) / (RAND_MAX / 2.0f) - 1;
        job.on_a = upload(context, job.a, bytes), job.on_b = upload(context, job.b, bytes);
        job.on_c = upload(context, job.b, bytes);
        scale_triangle(&job, 1 / sqrtf(job.n));
        call(&job);
        check(&job, &seed);
        /* The timed calls apply it to one B, again and again. */
        scale_triangle(&job, 0x1p-16f);
        printf("%s:%zu %g\n", name, job.n, seconds_per_call(queue, call, &job));
        OK(clReleaseMemObject(job.on_a) || clReleaseMemObject(job.on_b) || clReleaseMemObject(job.on_c));
        free(job.a);
    }
    return 0;
}
