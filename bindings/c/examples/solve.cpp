// Multiplies a triangular matrix by another, and then solves for that other one again.
#define CL_TARGET_OPENCL_VERSION 120
#include <gemmtune.hpp>

#include <cstdio>

using namespace clblast;

int main() {
    cl_platform_id platforms[8];
    cl_device_id device = nullptr;
    cl_uint count = 0;
    clGetPlatformIDs(8, platforms, &count);
    for (cl_uint i = 0; i < count && !device; i++) {
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, nullptr) != CL_SUCCESS) device = nullptr;
    }
    if (!device) return std::fputs("There is no OpenCL device.\n", stderr), 1;
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);

    float lower[] = {2, 0, 1, 4}, values[] = {1, 2, 3, 4};
    cl_mem a = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof lower, lower, nullptr);
    cl_mem x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, nullptr);
    cl_mem b = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, nullptr, nullptr);
    const auto print = [&](StatusCode status) {
        if (status != StatusCode::kSuccess) return std::fprintf(stderr, "The status is %d.\n", int(status)), false;
        clEnqueueReadBuffer(queue, b, CL_TRUE, 0, sizeof values, values, 0, nullptr, nullptr);
        return std::printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]) > 0;
    };

    const auto rows = Layout::kRowMajor;
    const auto plain = Transpose::kNo;
    if (!print(Gemm(rows, plain, plain, 2, 2, 2, 1.0f, a, 0, 2, x, 0, 2, 0.0f, b, 0, 2, &queue))) return 1;
    return !print(Trsm(rows, Side::kLeft, Triangle::kLower, plain, Diagonal::kNonUnit, 2, 2, 1.0f, a, 0, 2, b, 0, 2,
                       &queue));
}
