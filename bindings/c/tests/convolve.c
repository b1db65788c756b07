/* Makes the same calls of convgemm, valid and invalid, to CLBlast and to libgemmtune, and compares their status codes
 * and all of the result's buffer. Usage: convolve LIBGEMMTUNE LETTER CASES
 *
 * CLBlast's side of H runs as S. The sums are small, so both types hold them exactly. */
#include "harness.h"

#include <dlfcn.h>

enum Mistake { NONE, ZERO_SIZE, ZERO_BATCH, SHORT_BUFFER, FAR_OFFSET, NULL_BUFFER, NULL_QUEUE, ODD_MODE, MISTAKES };
enum Operand { IMAGES, FILTERS, RESULT };

typedef struct {
    enum Mistake mistake;
    enum Operand culprit;
    int mode;
    size_t channels, image[2], filter[2], pad[2], stride[2], dilation[2], filters, batch, offsets[3], lengths[3];
    unsigned seed;
} Case;

typedef __typeof__(&CLBlastSconvgemm) Routine;

static cl_context context;
static cl_command_queue queue;

/* Every second case has a mistake. CLBlast does not check the images, so none is in those. */
static Case new_case(unsigned number) {
    unsigned seed = number * 2654435761u;
    Case c = {.mistake = number % 2 ? 1 + number / 2 % (MISTAKES - 1) : NONE, .seed = number};
    c.culprit = FILTERS + draw(&seed, 2);
    c.mode = c.mistake == ODD_MODE ? 7 : CLBlastKernelModeCrossCorrelation + draw(&seed, 2);
    c.channels = 1 + draw(&seed, 9), c.filters = 1 + draw(&seed, 20), c.batch = 1 + draw(&seed, 3);
    size_t counts[3] = {c.batch * c.channels, c.filters * c.channels, c.batch * c.filters};
    for (int axis = 0; axis < 2; axis++) {
        c.image[axis] = 1 + draw(&seed, 12), c.filter[axis] = 1 + draw(&seed, 4), c.pad[axis] = draw(&seed, 3);
        c.stride[axis] = 1 + draw(&seed, 2), c.dilation[axis] = 1 + draw(&seed, 2);
        size_t padded = c.image[axis] + 2 * c.pad[axis], reach = (c.filter[axis] - 1) * c.dilation[axis] + 1;
        counts[IMAGES] *= c.image[axis];
        counts[FILTERS] *= c.filter[axis];
        counts[RESULT] *= padded < reach ? 1 : (padded - reach) / c.stride[axis] + 1;
    }
    for (int i = 0, is_shifted = draw(&seed, 2); i < 3; i++) {
        c.offsets[i] = is_shifted * draw(&seed, 9);
        c.lengths[i] = c.offsets[i] + counts[i];
    }
    if (c.mistake == ZERO_SIZE) *(size_t*[]){&c.channels, &c.image[0], &c.image[1], &c.filters}[draw(&seed, 4)] = 0;
    if (c.mistake == ZERO_BATCH) c.batch = 0;
    if (c.mistake == SHORT_BUFFER) c.offsets[c.culprit]++;
    if (c.mistake == FAR_OFFSET) c.offsets[c.culprit] = (size_t)1 << 40;
    return c;
}

/* Returns the status. `result` gets the whole of the result's buffer. */
static int run(Routine routine, int is_half, const Case* c, float** result) {
    size_t width = is_half ? sizeof(_Float16) : sizeof(float);
    cl_mem buffers[3], given[3];
    for (enum Operand i = IMAGES; i <= RESULT; i++) {
        float* numbers = whole_numbers(c->lengths[i], 3 * c->seed + i);
        _Float16 halves[c->lengths[i]];
        for (size_t j = 0; j < c->lengths[i]; j++) halves[j] = (_Float16)numbers[j];
        buffers[i] = upload(context, is_half ? (void*)halves : numbers, c->lengths[i] * width);
        given[i] = c->mistake == NULL_BUFFER && c->culprit == i ? NULL : buffers[i];
        free(numbers);
    }
    cl_command_queue on = c->mistake == NULL_QUEUE ? NULL : queue;
    cl_event event = NULL;
    int status = routine(c->mode, c->channels, c->image[0], c->image[1], c->filter[0], c->filter[1], c->pad[0],
                         c->pad[1], c->stride[0], c->stride[1], c->dilation[0], c->dilation[1], c->filters, c->batch,
                         given[0], c->offsets[0], given[1], c->offsets[1], given[2], c->offsets[2], &on, &event);
    REQUIRE((status == 0) == (event != NULL));
    if (event) OK(clWaitForEvents(1, &event) || clReleaseEvent(event));
    size_t length = c->lengths[RESULT];
    _Float16 halves[length];
    *result = malloc(length * sizeof(float));
    void* place = is_half ? (void*)halves : *result;
    OK(clEnqueueReadBuffer(queue, buffers[RESULT], CL_TRUE, 0, length * width, place, 0, NULL, NULL));
    for (size_t j = 0; is_half && j < length; j++) (*result)[j] = halves[j];
    for (int i = 0; i < 3; i++) OK(clReleaseMemObject(buffers[i]));
    return status;
}

static int status_of(Routine routine, int is_half, Case c) {
    float* result;
    int status = run(routine, is_half, &c, &result);
    free(result);
    return status;
}

/* CLBlast crashes on these, or reads outside a buffer. */
static void refuses_what_clblast_does_not_check(Routine ours, int is_half) {
    Case no_images = new_case(0), short_images = new_case(0), no_stride = new_case(0), huge = new_case(0);
    no_images.mistake = NULL_BUFFER, no_images.culprit = IMAGES;
    short_images.offsets[IMAGES]++;
    no_stride.stride[1] = 0;
    huge.dilation[0] = huge.filter[0] = (size_t)-1;
    REQUIRE(status_of(ours, is_half, no_images) == CLBlastInvalidMatrixA);
    REQUIRE(status_of(ours, is_half, short_images) == CLBlastInsufficientMemoryA);
    REQUIRE(status_of(ours, is_half, no_stride) == CLBlastInvalidDimension);
    REQUIRE(status_of(ours, is_half, huge) == CLBlastNotImplemented);
}

/* Swaps two channels in place, which goes wrong if a result is stored before all the pixels are read. */
static void the_result_may_overlap_the_images(Routine ours) {
    enum { SIDE = 64, AREA = SIDE * SIDE, SHIFT = 100, LENGTH = 2 * AREA + SHIFT };
    float *before = whole_numbers(LENGTH, 0), after[LENGTH];
    cl_mem both = upload(context, before, sizeof after);
    cl_mem swap = upload(context, (float[]){0, 1, 1, 0}, 4 * sizeof(float));
    OK(ours(CLBlastKernelModeConvolution, 2, SIDE, SIDE, 1, 1, 0, 0, 1, 1, 1, 1, 2, 1, both, 0, swap, 0, both, SHIFT,
            &queue, NULL));
    OK(clEnqueueReadBuffer(queue, both, CL_TRUE, 0, sizeof after, after, 0, NULL, NULL));
    for (size_t i = 0; i < 2 * AREA; i++) REQUIRE(after[SHIFT + i] == before[(i + AREA) % (2 * AREA)]);
}

int main(int count, char** arguments) {
    REQUIRE(count == 4);
    int is_half = arguments[2][0] == 'H', cases = atoi(arguments[3]), refused = 0, differences = 0;
    Routine theirs = dlsym(dlopen("libclblast.so.1", RTLD_NOW), "CLBlastSconvgemm");
    Routine ours = dlsym(dlopen(arguments[1], RTLD_NOW), is_half ? "CLBlastHconvgemm" : "CLBlastSconvgemm");
    REQUIRE(theirs && ours && theirs != ours);
    cl_device_id device = find_device(0);
    queue = new_queue(context = new_context(1, &device), device, 0);
    for (int number = 0; number < cases; number++) {
        Case c = new_case(number);
        float *expected, *found;
        int their_status = run(theirs, 0, &c, &expected), status = run(ours, is_half, &c, &found);
        size_t wrong = 0;
        for (size_t i = 0; i < c.lengths[RESULT]; i++) wrong += found[i] != expected[i];
        if (status != their_status || wrong > 0) {
            printf("case %d, mistake %d in %d: status %d for CLBlast's %d, and %zu numbers differ\n", number, c.mistake,
                   c.culprit, status, their_status, wrong);
            differences++;
        }
        refused += status != 0;
        free(expected);
        free(found);
    }
    refuses_what_clblast_does_not_check(ours, is_half);
    if (!is_half) the_result_may_overlap_the_images(ours);
    printf("%d calls, %d refused, %d differences\n", cases, refused, differences);
    return differences > 0;
}
