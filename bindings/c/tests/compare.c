/* Makes the same calls, valid and invalid, to CLBlast and to libgemmtune, and compares their status codes and all bytes
 * of C's buffer. Usage: compare LIBGEMMTUNE LETTER CASES
 *
 * Where a device has no half precision, CLBlast's side of H runs as S, and its C is rounded. */
#include "harness.h"

#include <dlfcn.h>

enum Routine { PLAIN, WITH_TEMP, STRIDED, LISTED, ROUTINES };
enum { MAX_BATCH = 12 };

enum Mistake {
    NONE, ZERO_SIZE, SHORT_LEADING, SHORT_BUFFER, FAR_OFFSET, NULL_BUFFER, NULL_QUEUE, ZERO_BATCH, ODD_LAYOUT,
    ODD_TRANSPOSE, MISTAKES
};

typedef struct {
    enum Routine routine;
    enum Mistake mistake;
    /* The operand or the size that the mistake is in. */
    size_t culprit;
    int layout, transposes[3];
    size_t sizes[3], batch, leading[3], strides[3], offsets[3][MAX_BATCH], lengths[3];
    float factors[2][2 * MAX_BATCH];
    unsigned seed;
} Case;

static cl_context context;
static cl_command_queue queue;

static size_t parts(char letter) { return letter == 'C' || letter == 'Z' ? 2 : 1; }
static size_t part_bytes(char letter) { return letter == 'H' ? 2 : letter == 'D' || letter == 'Z' ? 8 : 4; }

static void* as_type(char letter, const float* numbers, size_t count) {
    void* converted = malloc(count * part_bytes(letter));
    for (size_t i = 0; i < count; i++) {
        if (part_bytes(letter) == 2) ((_Float16*)converted)[i] = (_Float16)numbers[i];
        if (part_bytes(letter) == 4) ((float*)converted)[i] = numbers[i];
        if (part_bytes(letter) == 8) ((double*)converted)[i] = numbers[i];
    }
    return converted;
}

static double part_at(char letter, const void* all, size_t i) {
    return letter == 'H' ? (double)((_Float16*)all)[i] : part_bytes(letter) == 4 ? ((float*)all)[i] : ((double*)all)[i];
}

static void place_items(Case* c, int operand, unsigned* seed) {
    size_t shape[3][2] = {{c->sizes[0], c->sizes[2]}, {c->sizes[2], c->sizes[1]}, {c->sizes[0], c->sizes[1]}};
    int by_rows = c->layout == (c->transposes[operand] == N ? ROWS : COLUMNS);
    size_t length = shape[operand][by_rows], lines = shape[operand][!by_rows], pad = draw(seed, 2) * draw(seed, 5);
    c->leading[operand] = length + pad;
    size_t span = (lines - 1) * c->leading[operand] + length, first = draw(seed, 2) * draw(seed, 9), last = 0;
    c->strides[operand] = operand < 2 && draw(seed, 4) == 0 ? 0 : span + pad;
    for (size_t i = 0; i < c->batch; i++) c->offsets[operand][i] = last = first + i * c->strides[operand];
    for (size_t i = 0, shuffles = c->routine == LISTED && draw(seed, 2); shuffles && i < c->batch; i++) {
        size_t other = draw(seed, c->batch), offset = c->offsets[operand][other];
        c->offsets[operand][other] = c->offsets[operand][i];
        c->offsets[operand][i] = offset;
    }
    c->lengths[operand] = last + span;
    if (c->culprit != (size_t)operand) return;
    if (c->mistake == SHORT_LEADING) c->leading[operand] = length - 1;
    if (c->mistake == SHORT_BUFFER && c->lengths[operand] > 1) c->lengths[operand]--;
    if (c->mistake == FAR_OFFSET) c->offsets[operand][0] = (size_t)1 << 40;
}

/* Every second case has a mistake, and each routine meets each. */
static Case new_case(unsigned number) {
    unsigned seed = number * 2654435761u;
    Case c = {.routine = number / 2 % ROUTINES, .seed = number, .culprit = draw(&seed, 3)};
    c.mistake = number % 2 ? 1 + number / 2 / ROUTINES % (MISTAKES - 1) : NONE;
    c.layout = c.mistake == ODD_LAYOUT ? 7 : ROWS + draw(&seed, 2);
    for (int i = 0; i < 3; i++) c.transposes[i] = i == 2 ? N : N + draw(&seed, 3);
    if (c.mistake == ODD_TRANSPOSE) c.transposes[c.culprit % 2] = 7;
    for (int i = 0; i < 3; i++) c.sizes[i] = (size_t[]){1, 5, 16, 33, 64, 131}[draw(&seed, 6)];
    c.batch = c.routine < STRIDED ? 1 : (size_t[]){1, 3, MAX_BATCH, MAX_BATCH}[draw(&seed, 4)];
    int factors_differ = c.routine == LISTED && draw(&seed, 2);
    for (int which = 0; which < 2; which++) {
        for (size_t i = 0; i < 2 * MAX_BATCH; i++) {
            c.factors[which][i] = i == 0 || factors_differ ? (float)draw(&seed, 5) - 2 : c.factors[which][0];
        }
    }
    for (int operand = 0; operand < 3; operand++) place_items(&c, operand, &seed);
    if (c.mistake == ZERO_SIZE) c.sizes[c.culprit] = 0;
    if (c.mistake == ZERO_BATCH) c.batch = 0;
    return c;
}

static void* function(void* library, char letter, const char* routine) {
    char name[64];
    snprintf(name, sizeof name, "CLBlast%c%s", letter, routine);
    void* found = dlsym(library, name);
    REQUIRE(found);
    return found;
}

#define FUNCTION(X, routine) ((__typeof__(&CLBlast##X##routine))function(library, #X[0], #routine))
#define SHAPE c->layout, c->transposes[0], c->transposes[1], c->sizes[0], c->sizes[1], c->sizes[2]
#define PLACE(i) c->offsets[i][0], c->leading[i]
#define OPERAND(i) buffers[i], PLACE(i)
#define LIST(i) buffers[i], c->offsets[i], c->leading[i]

#define DEFINE_CALL(X, Number) \
    static int call_##X(void* library, const Case* c, const Number* alphas, const Number* betas, cl_mem* buffers, \
                        cl_command_queue* on, cl_event* event) { \
        if (c->routine == PLAIN) \
            return FUNCTION(X, gemm)(SHAPE, *alphas, OPERAND(0), OPERAND(1), *betas, OPERAND(2), on, event); \
        if (c->routine == STRIDED) \
            return FUNCTION(X, gemmStridedBatched)(SHAPE, *alphas, OPERAND(0), c->strides[0], OPERAND(1), \
                                                   c->strides[1], *betas, OPERAND(2), c->strides[2], c->batch, on, \
                                                   event); \
        if (c->routine == LISTED) \
            return FUNCTION(X, gemmBatched)(SHAPE, alphas, LIST(0), LIST(1), betas, LIST(2), c->batch, on, event); \
        size_t bytes = 0; \
        int sized = FUNCTION(X, GemmTempBufferSize)(SHAPE, PLACE(0), PLACE(1), PLACE(2), on, &bytes); \
        cl_mem temp = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL); \
        int status = FUNCTION(X, gemmWithTempBuffer)(SHAPE, *alphas, OPERAND(0), OPERAND(1), *betas, OPERAND(2), on, \
                                                     event, temp); \
        if (temp) OK(clReleaseMemObject(temp)); \
        return 10000 * sized + status; \
    }
DEFINE_CALL(S, float)
DEFINE_CALL(D, double)
DEFINE_CALL(C, cl_float2)
DEFINE_CALL(Z, cl_double2)
DEFINE_CALL(H, cl_half)

/* Returns the status, and C's whole buffer in `result`. */
static int run(void* library, char letter, const Case* c, void** result) {
    cl_mem buffers[3], given[3];
    for (size_t i = 0; i < 3; i++) {
        float* numbers = whole_numbers(c->lengths[i] * parts(letter), 3 * c->seed + i);
        void* data = as_type(letter, numbers, c->lengths[i] * parts(letter));
        buffers[i] = upload(context, data, c->lengths[i] * parts(letter) * part_bytes(letter));
        given[i] = c->mistake == NULL_BUFFER && c->culprit == i ? NULL : buffers[i];
        free(numbers);
        free(data);
    }
    void *alphas = as_type(letter, c->factors[0], 2 * MAX_BATCH);
    void *betas = as_type(letter, c->factors[1], 2 * MAX_BATCH);
    cl_command_queue on = c->mistake == NULL_QUEUE ? NULL : queue;
    cl_event event = NULL;
#define CALL(X) letter == #X[0] ? call_##X(library, c, alphas, betas, given, &on, &event)
    int status = CALL(S) : CALL(D) : CALL(C) : CALL(Z) : CALL(H) : 1;
    REQUIRE((status == 0) == (event != NULL));
    if (event) OK(clWaitForEvents(1, &event) || clReleaseEvent(event));
    size_t bytes = c->lengths[2] * parts(letter) * part_bytes(letter);
    OK(clEnqueueReadBuffer(queue, buffers[2], CL_TRUE, 0, bytes, *result = malloc(bytes), 0, NULL, NULL));
    for (int i = 0; i < 3; i++) OK(clReleaseMemObject(buffers[i]));
    free(alphas);
    free(betas);
    return status;
}

int main(int count, char** arguments) {
    REQUIRE(count == 4);
    void *theirs = dlopen("libclblast.so.1", RTLD_NOW), *ours = dlopen(arguments[1], RTLD_NOW);
    REQUIRE(theirs && ours && function(theirs, 'S', "gemm") != function(ours, 'S', "gemm"));
    cl_device_id device = find_device(0);
    queue = new_queue(context = new_context(1, &device), device, 0);
    char letter = arguments[2][0], their_letter = letter == 'H' ? 'S' : letter;
    int cases = atoi(arguments[3]), refused = 0, differences = 0;
    for (int number = 0; number < cases; number++) {
        Case c = new_case(number);
        void *expected, *found;
        int their_status = run(theirs, their_letter, &c, &expected), status = run(ours, letter, &c, &found);
        size_t wrong = 0;
        for (size_t i = 0; i < c.lengths[2] * parts(letter); i++) {
            double right = part_at(their_letter, expected, i);
            wrong += part_at(letter, found, i) != (letter == 'H' ? (double)(_Float16)right : right);
        }
        if (status != their_status || wrong > 0) {
            printf("case %d, routine %d, mistake %d in %zu: status %d for CLBlast's %d, and %zu numbers differ\n",
                   number, c.routine, c.mistake, c.culprit, status, their_status, wrong);
            differences++;
        }
        refused += status != 0;
        free(expected);
        free(found);
    }
    printf("%c: %d calls, %d refused, %d differences\n", letter, cases, refused, differences);
    return differences > 0;
}
