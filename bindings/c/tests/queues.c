/* What a program may do with its contexts, queues, buffers and events. Usage: queues SCENARIO */
#include "harness.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

/* A row-major product, with its answer. */
typedef struct {
    size_t m, n, k;
    float *a, *b, *expected;
    cl_mem on_a, on_b, on_c;
} Job;

static Job new_job(cl_context context, size_t m, size_t n, size_t k, unsigned seed) {
    Job job = {m, n, k, whole_numbers(m * k, seed), whole_numbers(k * n, seed + 1), calloc(m * n, 4), NULL, NULL, NULL};
    job.on_a = upload(context, job.a, m * k * 4);
    job.on_b = upload(context, job.b, k * n * 4);
    job.on_c = upload(context, job.expected, m * n * 4);
    for (size_t i = 0; i < m * k; i++) {
        for (size_t j = 0; j < n; j++) job.expected[i / k * n + j] += job.a[i] * job.b[i % k * n + j];
    }
    return job;
}

static void start(const Job* job, cl_command_queue queue, float alpha, float beta, cl_event* event) {
    OK(CLBlastSgemm(ROWS, N, N, job->m, job->n, job->k, alpha, job->on_a, 0, job->k, job->on_b, 0, job->n, beta,
                    job->on_c, 0, job->n, &queue, event));
}

/* C must be `times` the product once `event` has ended. It releases the event. */
static void check(const Job* job, cl_command_queue reader, float times, cl_event event) {
    float* c = malloc(job->m * job->n * 4);
    OK(clWaitForEvents(1, &event) || clReleaseEvent(event));
    OK(clEnqueueReadBuffer(reader, job->on_c, CL_TRUE, 0, job->m * job->n * 4, c, 0, NULL, NULL));
    for (size_t i = 0; i < job->m * job->n; i++) REQUIRE(c[i] == times * job->expected[i]);
    free(c);
}

static void release(Job* job) {
    OK(clReleaseMemObject(job->on_a) || clReleaseMemObject(job->on_b) || clReleaseMemObject(job->on_c));
    free(job->a), free(job->b), free(job->expected);
}

static void multiply_once(cl_context context, cl_command_queue queue, size_t m, size_t n, size_t k, unsigned seed) {
    Job job = new_job(context, m, n, k, seed);
    cl_event event;
    start(&job, queue, seed + 1, 0, &event);
    check(&job, queue, seed + 1, event);
    release(&job);
}

static long resident_mib(void) {
    long size, resident;
    FILE* file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fscanf(file, "%ld %ld", &size, &resident) == 2);
    fclose(file);
    return resident * sysconf(_SC_PAGESIZE) >> 20;
}

static cl_uint references(cl_context context) {
    cl_uint count;
    OK(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

/* One step of a Cholesky factorization, in which all operands are blocks of one matrix. */
static void a_factorization_in_place(void) {
    enum { HALF = 150, SIDE = 2 * HALF };
    static float l[SIDE][SIDE], a[SIDE][SIDE], found[SIDE][SIDE];
    const float* numbers = whole_numbers(SIDE * SIDE, 1);
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j <= i; j++) l[i][j] = j == i ? 1 : numbers[i * SIDE + j];
    }
    /* The first block is factorized already, and the last should become L's times its transpose. */
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++) {
            a[i][j] = j > i ? NAN : i < HALF ? l[i][j] : 0;
            for (int k = 0; i >= HALF && k <= j; k++) a[i][j] += l[i][k] * l[j][k];
        }
    }
    cl_command_queue unordered = new_queue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem all = upload(context, a, sizeof a);
    cl_event event;
    OK(CLBlastStrsm(ROWS, CLBlastSideRight, CLBlastTriangleLower, T, CLBlastDiagonalNonUnit, HALF, HALF, 1, all, 0,
                    SIDE, all, HALF * SIDE, SIDE, &unordered, &event));
    OK(clWaitForEvents(1, &event) || clReleaseEvent(event));
    OK(CLBlastSsyrk(ROWS, CLBlastTriangleLower, N, HALF, HALF, -1, all, HALF * SIDE, SIDE, 1, all, HALF * SIDE + HALF,
                    SIDE, &unordered, &event));
    OK(clEnqueueReadBuffer(unordered, all, CL_TRUE, 0, sizeof found, found, 1, &event, NULL) || clReleaseEvent(event));
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++) {
            float expected = j < HALF ? l[i][j] : 0;
            for (int k = HALF; k <= j; k++) expected += l[i][k] * l[j][k];
            REQUIRE(j > i ? isnan(found[i][j]) : found[i][j] == expected);
        }
    }
}

/* B is A's own buffer, and has an infinity above the diagonal that must reach only the rows from its own on. */
static void a_triangle_times_its_own_matrix(void) {
    enum { SIDE = 100, ROW = 70, COLUMN = 90 };
    static float a[SIDE][SIDE];
    for (int at = 0; at < SIDE * SIDE; at++) a[at / SIDE][at % SIDE] = at == ROW * SIDE + COLUMN ? INFINITY : 1;
    cl_mem both = upload(context, a, sizeof a);
    OK(CLBlastStrmm(ROWS, CLBlastSideLeft, CLBlastTriangleLower, N, CLBlastDiagonalNonUnit, SIDE, SIDE, 1, both, 0,
                    SIDE, both, 0, SIDE, &queue, NULL));
    OK(clEnqueueReadBuffer(queue, both, CL_TRUE, 0, sizeof a, a, 0, NULL, NULL));
    for (int i = 0; i < SIDE; i++) {
        for (int j = 0; j < SIDE; j++) REQUIRE(a[i][j] == (i >= ROW && j == COLUMN ? INFINITY : i + 1));
    }
}

/* A new context, queue or buffer often has the address of the last. */
static void contexts_made_anew(void) {
    enum { ROUNDS = 16 };
    cl_context all[ROUNDS];
    cl_uint held = 0;
    for (unsigned round = 0; round < 2 * ROUNDS; round++) {
        cl_context fresh = all[round % ROUNDS] = new_context(1, &device);
        cl_command_queue own = new_queue(fresh, device, round % 2 * CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        for (unsigned seed = 0; seed < 3; seed++) multiply_once(fresh, own, 48, 64, 200, round + seed);
        OK(clFinish(own) || clReleaseCommandQueue(own) || (round < ROUNDS && clReleaseContext(fresh)));
    }
    for (unsigned round = 0; round < ROUNDS; round++) held += references(all[round]) > 1;
    REQUIRE(held <= 6);
}

static void clear_cache(void) {
    cl_uint before = references(context);
    for (unsigned round = 0; round < 3; round++) {
        cl_command_queue own = new_queue(context, device, 0);
        multiply_once(context, own, 48, 64, 200, round);
        OK(clFinish(own) || clReleaseCommandQueue(own) || CLBlastClearCache());
        for (int tries = 0; references(context) != before; tries++) REQUIRE(tries < 6000 && usleep(10000) == 0);
    }
}

static cl_context second_context;

/* Threads share a queue, or a context, or nothing. One of them keeps clearing the cache. */
static void* work(void* number) {
    size_t index = (size_t)number;
    cl_context own = index % 4 == 3 ? second_context : context;
    cl_command_queue on = index % 2 ? new_queue(own, device, 0) : queue;
    for (unsigned round = 0; round < 20; round++) {
        multiply_once(own, on, 16 + 4 * (index / 2), 32, 2048 + 64 * index, index + round);
        if (index == 0 && round % 8 == 7) OK(CLBlastClearCache());
    }
    return NULL;
}

static void threads(void) {
    pthread_t all[8];
    second_context = new_context(1, &device);
    for (size_t i = 0; i < 8; i++) OK(pthread_create(&all[i], NULL, work, (void*)i));
    for (size_t i = 0; i < 8; i++) OK(pthread_join(all[i], NULL));
}

static void two_devices(void) {
    cl_device_id both[2] = {device, find_device(1)};
    cl_context shared = new_context(2, both);
    for (unsigned i = 0; i < 4; i++) multiply_once(shared, new_queue(shared, both[1 - i % 2], 0), 40, 24, 56, i);
}

static void sub_device(void) {
    cl_device_id parts[256];
    const cl_device_partition_property single_units[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    OK(clCreateSubDevices(device, single_units, 256, parts, NULL));
    cl_context own = new_context(1, parts);
    multiply_once(own, new_queue(own, parts[0], 0), 40, 24, 56, 0);
}

/* No call may wait for a queue that only its caller can open, and no event may end before that. Long, thin products
 * take several launches, or share scratch. */
static void gated(cl_command_queue_properties kind) {
    enum { JOBS = 12 };
    cl_command_queue own = new_queue(context, device, kind);
    Job jobs[JOBS];
    cl_event events[JOBS], idle, gate = clCreateUserEvent(context, NULL);
    for (unsigned i = 0; i < JOBS; i++) jobs[i] = new_job(context, 8 + 28 * (i % 3), 64, 20000 >> i % 4, i);
    OK(clEnqueueBarrierWithWaitList(own, 1, &gate, NULL));
    for (unsigned i = 0; i < JOBS; i++) start(&jobs[i], own, i + 1, 0, &events[i]);
    start(&jobs[0], own, 0, 1, &idle);
    for (unsigned i = 0; i <= JOBS; i++) {
        cl_int state;
        OK(clGetEventInfo(i < JOBS ? events[i] : idle, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
        REQUIRE(state > CL_COMPLETE);
    }
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    for (unsigned i = JOBS; i-- > 0;) check(&jobs[i], queue, i + 1, events[i]);
    check(&jobs[0], queue, 1, idle);
}

static void in_order(void) { gated(0); }
static void out_of_order(void) { gated(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE); }

/* NVIDIA's driver never gets through this one, with CLBlast itself either. */
static void beside_a_held_command(void) {
    cl_command_queue own = new_queue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    Job job = new_job(context, 60, 64, 72, 0), other = new_job(context, 4, 4, 4, 0);
    cl_event event, gate = clCreateUserEvent(context, NULL);
    OK(clEnqueueCopyBuffer(own, other.on_a, other.on_b, 0, 0, 4, 1, &gate, NULL));
    alarm(300);
    for (int call = 0; call < 2200; call++) {
        start(&job, own, call % 2, 1, &event);
        check(&job, queue, (call + 1) / 2, event);
    }
    OK(clSetUserEventStatus(gate, CL_COMPLETE) || clFinish(own));
}

static void unwaited_calls(void) {
    cl_command_queue own = new_queue(context, device, 0);
    Job job = new_job(context, 60, 64, 72, 0);
    long before = 0;
    for (int calls = 3000; calls <= 30000; calls *= 10) {
        cl_event event;
        before = resident_mib();
        for (int call = 0; call < calls; call++) start(&job, own, 1, call > 0, call == calls - 1 ? &event : NULL);
        check(&job, queue, calls, event);
    }
    REQUIRE(resident_mib() < before + 16);
}

/* A = A * B, and then one block of a matrix from two others, as in a factorisation. */
static void one_buffer(void) {
    enum { SIDE = 96, BLOCK = 32, REST = SIDE - BLOCK };
    Job job = new_job(context, SIDE, SIDE, SIDE, 0);
    cl_event event;
    OK(clReleaseMemObject(job.on_c));
    job.on_c = job.on_a;
    start(&job, queue, 1, 0, &event);
    check(&job, queue, 1, event);

    memcpy(job.expected, job.b, SIDE * SIDE * 4);
    for (int i = BLOCK; i < SIDE; i++) {
        for (int j = BLOCK; j < SIDE; j++) {
            for (int k = 0; k < BLOCK; k++) job.expected[i * SIDE + j] -= job.b[i * SIDE + k] * job.b[k * SIDE + j];
        }
    }
    job.on_c = job.on_b;
    OK(CLBlastSgemm(ROWS, N, N, REST, REST, BLOCK, -1, job.on_b, BLOCK * SIDE, SIDE, job.on_b, BLOCK, SIDE, 1,
                    job.on_b, BLOCK * SIDE + BLOCK, SIDE, &queue, &event));
    check(&job, queue, 1, event);
}

/* A and C are parts of one buffer, or one of them is that buffer. */
static void sub_buffers(void) {
    enum { SIDE = 128, BYTES = SIDE * SIDE * 4, STEP = 4096 };
    const struct { size_t a, c; int is_a_whole; } cases[] = {{0, 0, 0}, {STEP, 2 * STEP, 0}, {STEP, 0, 0}, {0, STEP, 1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        Job job = new_job(context, SIDE, SIDE, SIDE, i);
        cl_mem whole = upload(context, calloc(2, BYTES), 2 * BYTES);
        cl_buffer_region a = {cases[i].a, BYTES}, c = {cases[i].c, BYTES};
        cl_event event;
        OK(clEnqueueWriteBuffer(queue, whole, CL_TRUE, a.origin, BYTES, job.a, 0, NULL, NULL));
        job.on_a = cases[i].is_a_whole ? whole : clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &a, NULL);
        job.on_c = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &c, NULL);
        start(&job, queue, 1, 0, &event);
        check(&job, queue, 1, event);
    }
}

static void items_share_c(void) {
    Job job = new_job(context, 20, 24, 28, 0);
    cl_event event;
    OK(CLBlastSgemmStridedBatched(ROWS, N, N, 20, 24, 28, 1, job.on_a, 0, 28, 0, job.on_b, 0, 24, 0, 1, job.on_c, 0, 24,
                                  0, 5, &queue, &event));
    check(&job, queue, 5, event);
}

static cl_mem lend_unaligned(const float* numbers, size_t count) {
    float* place = (float*)aligned_alloc(4096, (count / 1024 + 1) * 4096) + 1;
    memcpy(place, numbers, count * 4);
    return clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, count * 4, place, NULL);
}

static void unaligned_host_memory(void) {
    Job job = new_job(context, 64, 64, 64, 0);
    cl_event event;
    multiply_once(context, queue, 64, 64, 64, 0);
    job.on_a = lend_unaligned(job.a, 64 * 64);
    job.on_b = lend_unaligned(job.b, 64 * 64);
    job.on_c = lend_unaligned(job.expected, 64 * 64);
    start(&job, queue, 2, 1, &event);
    check(&job, queue, 3, event);
}

/* Mistakes on which CLBlast crashes, wraps round, or depends on the device. */
static void other_mistakes(void) {
    Job job = new_job(context, 8, 8, 8, 0);
    size_t bytes = 0, zero = 0, huge = (size_t)-1;
    float one = 1;
#define CALL(a, offset, ld) ROWS, N, N, 8, 8, 8, 1, a, offset, ld, job.on_b, 0, 8, 0, job.on_c, 0, 8
    REQUIRE(CLBlastSgemm(CALL(job.on_a, 0, 8), NULL, NULL) == CLBlastInvalidCommandQueue);
    REQUIRE(CLBlastSgemm(CALL(job.on_a, huge, 8), &queue, NULL) == CLBlastInsufficientMemoryA);
    REQUIRE(CLBlastSgemm(CALL(job.on_a, 0, huge), &queue, NULL) == CLBlastInsufficientMemoryA);
    REQUIRE(CLBlastSgemm(CALL(job.on_a, 0, (size_t)1 << 62), &queue, NULL) == CLBlastInsufficientMemoryA);
    REQUIRE(CLBlastSgemmBatched(ROWS, N, N, 8, 8, 8, &one, job.on_a, NULL, 8, job.on_b, &zero, 8, &one, job.on_c, &zero,
                                8, 1, &queue, NULL) == CLBlastInvalidValue);
    REQUIRE(CLBlastSGemmTempBufferSize(ROWS, N, N, 8, 8, 8, 0, 8, 0, 8, 0, 8, &queue, NULL) == CLBlastInvalidValue);
    OK(CLBlastSgemmWithTempBuffer(ROWS, N, N, 8, 8, 8, 0, job.on_a, 0, 8, job.on_b, 0, 8, 0, job.on_c, 0, 8, &queue,
                                  NULL, upload(context, &one, 1)));
    cl_mem large = upload(context, calloc(200 * 200, 4), 200 * 200 * 4);
    OK(CLBlastSGemmTempBufferSize(ROWS, N, N, 200, 200, 200, 0, 200, 0, 200, 0, 200, &queue, &bytes));
    cl_mem temp = upload(context, job.a, bytes - 1);
    REQUIRE(CLBlastSgemmWithTempBuffer(ROWS, N, N, 200, 200, 200, 1, large, 0, 200, large, 0, 200, 0, large, 0, 200,
                                       &queue, NULL, temp) == CLBlastInsufficientMemoryTemp);
    cl_event event;
    start(&job, queue, 1, 1, &event);
    check(&job, queue, 1, event);
}

static void exit_in_flight(void) {
    Job job = new_job(context, 400, 400, 400, 0);
    for (int call = 0; call < 50; call++) start(&job, queue, 1, 0, NULL);
    release(&job);
}

int main(int count, char** arguments) {
#define SCENARIO(name) {#name, name}
    const struct { const char* name; void (*run)(void); } scenarios[] = {
        SCENARIO(contexts_made_anew), SCENARIO(clear_cache), SCENARIO(threads), SCENARIO(two_devices),
        SCENARIO(sub_device), SCENARIO(in_order), SCENARIO(out_of_order), SCENARIO(beside_a_held_command),
        SCENARIO(unwaited_calls), SCENARIO(one_buffer), SCENARIO(sub_buffers),
        SCENARIO(a_factorization_in_place), SCENARIO(a_triangle_times_its_own_matrix),
        SCENARIO(items_share_c), SCENARIO(unaligned_host_memory), SCENARIO(other_mistakes), SCENARIO(exit_in_flight),
    };
    REQUIRE(count == 2);
    device = find_device(0);
    queue = new_queue(context = new_context(1, &device), device, 0);
    for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(scenarios[i].name, arguments[1]) != 0) continue;
        scenarios[i].run();
        OK(clReleaseCommandQueue(queue) || clReleaseContext(context));
        return puts("passed") < 0;
    }
    return 2;
}
