/* What the C tests and benchmarks share. They know only CLBlast's own header. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(holds) \
    ((holds) ? (void)0 : (fprintf(stderr, "%s, line %d: %s does not hold\n", __FILE__, __LINE__, #holds), exit(1)))
#define OK(status) REQUIRE((status) == 0)

#define ROWS CLBlastLayoutRowMajor
#define COLUMNS CLBlastLayoutColMajor
#define N CLBlastTransposeNo
#define T CLBlastTransposeYes

/* Device `index` of the platform whose name contains SUITE_PLATFORM, or else of PoCL. */
static inline cl_device_id find_device(cl_uint index) {
    const char* wanted = getenv("SUITE_PLATFORM") ? getenv("SUITE_PLATFORM") : "Portable";
    cl_platform_id platforms[16];
    cl_device_id devices[16];
    cl_uint count = 0, found = 0;
    OK(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = 0; i < count && found == 0; i++) {
        char name[256];
        OK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (strstr(name, wanted)) clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 16, devices, &found);
    }
    REQUIRE(index < found);
    return devices[index];
}

static inline cl_context new_context(cl_uint count, const cl_device_id* devices) {
    cl_context context = clCreateContext(NULL, count, devices, NULL, NULL, NULL);
    REQUIRE(context);
    return context;
}

static inline cl_command_queue new_queue(cl_context context, cl_device_id device, cl_command_queue_properties kind) {
    cl_command_queue queue = clCreateCommandQueue(context, device, kind, NULL);
    REQUIRE(queue);
    return queue;
}

static inline cl_mem upload(cl_context context, const void* data, size_t bytes) {
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes, (void*)data, NULL);
    REQUIRE(buffer);
    return buffer;
}

/* A whole number below `limit`. */
static inline size_t draw(unsigned* seed, size_t limit) {
    return (size_t)(rand_r(seed) >> 4) % limit;
}

/* Small whole numbers, none 0, whose sums are exact in any order. */
static inline float* whole_numbers(size_t count, unsigned seed) {
    float* numbers = malloc(count * sizeof *numbers);
    REQUIRE(numbers);
    for (size_t i = 0; i < count; i++) numbers[i] = (float[]){-2, -1, 1, 2}[draw(&seed, 4)];
    return numbers;
}
