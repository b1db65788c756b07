/* Multiplies two matrices on the first OpenCL device.
 *
 *     cc sgemm.c $(pkg-config --cflags --libs gemmtune OpenCL) -o sgemm
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <gemmtune.h>
#include <stdio.h>
#include <stdlib.h>

static void check(const char* what, int status) {
    if (status != 0) {
        fprintf(stderr, "%s failed with status %d\n", what, status);
        exit(1);
    }
}

static cl_mem upload(cl_context context, float* elements, size_t bytes) {
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes, elements, &status);
    check("clCreateBuffer", status);
    return buffer;
}

int main(void) {
    enum { M = 2, N = 2, K = 3 };
    float a[M * K] = {1, 2, 3, 4, 5, 6}, b[K * N] = {7, 8, 9, 10, 11, 12}, c[M * N] = {0};

    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    check("clGetPlatformIDs", clGetPlatformIDs(1, &platform, NULL));
    check("clGetDeviceIDs", clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check("clCreateContext", status);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check("clCreateCommandQueue", status);
    cl_mem on_a = upload(context, a, sizeof a), on_b = upload(context, b, sizeof b);
    cl_mem on_c = upload(context, c, sizeof c);

    cl_event done;
    check("CLBlastSgemm", CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, M, N, K,
                                       1.0f, on_a, 0, K, on_b, 0, N, 0.0f, on_c, 0, N, &queue, &done));
    check("clEnqueueReadBuffer", clEnqueueReadBuffer(queue, on_c, CL_TRUE, 0, sizeof c, c, 1, &done, NULL));
    printf("%g %g\n%g %g\n", c[0], c[1], c[2], c[3]);

    clReleaseEvent(done);
    clReleaseMemObject(on_a);
    clReleaseMemObject(on_b);
    clReleaseMemObject(on_c);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return 0;
}
