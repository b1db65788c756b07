// An OpenCL loader that shows PoCL's device as GPUs that we do not have, with the answers of their real drivers.
//
//   MOCK_CARDS        the keys of the cards below, each of which gets a platform of its own
//   MOCK_GROUP_LIMIT  every kernel's own limit on its work-groups
//   MOCK_MODEL        a file that goes before each source that uses matrix cores, subgroups or `vload_half`
//   MOCK_LOG          a file that gets a line for each build, launch and transfer
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    const char *key, *platform, *vendor, *name, *version, *extensions;
    cl_uint units;
    size_t group_size;
    cl_ulong local_kib;
    cl_bool is_integrated;
    cl_uint ip_version, pci_bus;
} Card;

#define ROCM "AMD Accelerated Parallel Processing", "Advanced Micro Devices, Inc."
#define NEO "Intel(R) OpenCL Graphics", "Intel(R) Corporation"
#define FP64 "cl_khr_fp64 "
#define PCI "cl_khr_pci_bus_info "
#define SUBGROUPS "cl_khr_subgroups "
#define XMX "cl_intel_device_attribute_query cl_intel_subgroup_matrix_multiply_accumulate "

static Card CARDS[] = {
    {"rx590-2022", "Clover", "AMD", "Radeon RX 590 Series (polaris10, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)",
     "OpenCL 1.1 Mesa 22.3.6", FP64, 36, 256, 32},
    {"rx590-2024", "Clover", "AMD", "AMD Radeon RX 590 Series (radeonsi, polaris10, LLVM 17.0.6, DRM 3.57, 6.8.0)",
     "OpenCL 1.1 Mesa 24.0.9", FP64, 36, 256, 32},
    {"rx590-2025", "rusticl", "AMD", "AMD Radeon RX 590 Series (radeonsi, polaris10, ACO, DRM 3.61, 6.14.0)",
     "OpenCL 3.0", PCI, 36, 1024, 64, .pci_bus = 1},
    {"rx6800-mesa", "rusticl", "AMD", "AMD Radeon RX 6800 XT (radeonsi, navi21, LLVM 19.1.7, DRM 3.61, 6.14.0)",
     "OpenCL 3.0", PCI, 72, 1024, 64, .pci_bus = 3},
    {"rx6800-rocm", ROCM, "gfx1030", "OpenCL 2.0", FP64 SUBGROUPS, 36, 256, 64},
    {"rx7900", ROCM, "gfx1100", "OpenCL 2.0", FP64 SUBGROUPS, 48, 256, 64},
    {"rx9070", ROCM, "gfx1201", "OpenCL 2.0", FP64 SUBGROUPS, 32, 256, 64},
    {"mi210", ROCM, "gfx90a:sramecc+:xnack-", "OpenCL 2.0", FP64 SUBGROUPS, 104, 256, 64},
    {"mi300", ROCM, "gfx942:sramecc+:xnack-", "OpenCL 2.0", FP64 SUBGROUPS, 304, 256, 64},
    {"a770", NEO, "Intel(R) Arc(TM) A770 Graphics", "OpenCL 3.0 NEO", XMX PCI SUBGROUPS, 512, 1024, 64, 0,
     0x030DC008, 4},
    {"b580", NEO, "Intel(R) Graphics [0xe20b]", "OpenCL 3.0 NEO", XMX PCI FP64, 160, 1024, 128, 0, 0x05004000, 5},
    {"adreno", "QUALCOMM Snapdragon(TM)", "QUALCOMM", "QUALCOMM Adreno(TM)", "OpenCL 2.0 Adreno(TM) 640", "", 2, 1024,
     32, CL_TRUE},
    {"mali", "ARM Platform", "ARM", "Mali-G52 r1p0", "OpenCL 3.0 v1.r32p1", "", 2, 384, 32, CL_TRUE},
    {"no-gpu", "rusticl", "Mesa/X.org", NULL, "OpenCL 3.0"},
};

// A card's address is both its platform and its device.
#define CARD(handle) ((const Card*)(handle))
#define REAL(name) ((__typeof__(name)*)dlsym(dlopen(REAL_LOADER, RTLD_NOW), #name))
#define TEXT(text) answer(text, strlen(text) + 1, room, out, needed)
#define VALUE(type, ...) answer(&(type){__VA_ARGS__}, sizeof(type), room, out, needed)
#define LOG(...) \
    for (FILE* log = fopen(getenv("MOCK_LOG") ?: "", "a"); log; fclose(log), log = NULL) fprintf(log, __VA_ARGS__)

static cl_int answer(const void* value, size_t length, size_t room, void* out, size_t* needed) {
    if (needed) *needed = length;
    if (out && room < length) return CL_INVALID_VALUE;
    if (out) memcpy(out, value, length);
    return CL_SUCCESS;
}

static cl_device_id pocl(void) {
    static cl_device_id device;
    cl_platform_id platforms[16];
    cl_uint count = 0;
    if (!device) REAL(clGetPlatformIDs)(16, platforms, &count);
    for (cl_uint i = 0; i < count; i++) {
        char name[256] = "";
        REAL(clGetPlatformInfo)(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL);
        if (strstr(name, "Portable")) REAL(clGetDeviceIDs)(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    }
    return device;
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* out, cl_uint* needed) {
    cl_uint count = 0;
    for (size_t i = 0; i < sizeof CARDS / sizeof *CARDS; i++) {
        if (strstr(getenv("MOCK_CARDS"), CARDS[i].key) && count++ < room) out[count - 1] = (cl_platform_id)&CARDS[i];
    }
    if (needed) *needed = count;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void* out, size_t* needed) {
    return TEXT(what == CL_PLATFORM_NAME ? CARD(platform)->platform : CARD(platform)->version);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* out, cl_uint* needed) {
    if (!CARD(platform)->name) return CL_DEVICE_NOT_FOUND;
    if (needed) *needed = 1;
    if (room > 0) *out = (cl_device_id)platform;
    return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void* out, size_t* needed) {
    enum { PCI_BUS_INFO_KHR = 0x410F, IP_VERSION_INTEL = 0x4250 };
    typedef cl_uint PciAddress[4];
    const Card* card = CARD(device);
    switch (what) {
        case CL_DEVICE_TYPE: return VALUE(cl_device_type, CL_DEVICE_TYPE_GPU);
        case CL_DEVICE_NAME: return TEXT(card->name);
        case CL_DEVICE_VENDOR: return TEXT(card->vendor);
        case CL_DEVICE_VERSION: return TEXT(card->version);
        case CL_DEVICE_EXTENSIONS: return TEXT(card->extensions);
        case CL_DEVICE_MAX_COMPUTE_UNITS: return VALUE(cl_uint, card->units);
        case CL_DEVICE_MAX_WORK_GROUP_SIZE: return VALUE(size_t, card->group_size);
        case CL_DEVICE_LOCAL_MEM_SIZE: return VALUE(cl_ulong, card->local_kib << 10);
        case CL_DEVICE_HOST_UNIFIED_MEMORY: return VALUE(cl_bool, card->is_integrated);
        case PCI_BUS_INFO_KHR: return VALUE(PciAddress, 0, card->pci_bus, 0, 0);
        case IP_VERSION_INTEL: return VALUE(cl_uint, card->ip_version);
        default: return REAL(clGetDeviceInfo)(pocl(), what, room, out, needed);
    }
}

// ---- Calls that name a device get PoCL's

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* data, cl_int* status) {
    return REAL(clCreateContext)(NULL, 1, &(cl_device_id){pocl()}, notify, data, status);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int* status) {
    return REAL(clCreateCommandQueue)(context, pocl(), properties, status);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const size_t* lengths, const unsigned char** binaries, cl_int* statuses,
                                     cl_int* status) {
    return REAL(clCreateProgramWithBinary)(context, 1, &(cl_device_id){pocl()}, lengths, binaries, statuses, status);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info what, size_t room,
                             void* out, size_t* needed) {
    return REAL(clGetProgramBuildInfo)(program, pocl(), what, room, out, needed);
}

// ---- Builds

__attribute__((constructor)) static void map_the_models_registers(void) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    if (mmap((void*)0x2000000000, 64 << 20, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) abort();
}

#define HAS(word) memmem(*texts, *lengths, word, strlen(word))

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* lengths,
                                     cl_int* status) {
    char model[1 << 14] = "";
    const int needs_model = HAS("FragmentA") || HAS("sub_group_") || HAS("return V(vload_half)");
    FILE* file = needs_model ? fopen(getenv("MOCK_MODEL") ?: "", "r") : NULL;
    if (file) fread(model, 1, sizeof model - 1, file), fclose(file);
    LOG("build\n");
    return REAL(clCreateProgramWithSource)(context, 2, (const char*[]){model, *texts}, (size_t[]){0, *lengths}, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      void (*notify)(cl_program, void*), void* data) {
    // PoCL has none of Intel's options, and only part of OpenCL C 2.0.
    const char* own = strstr(options, "CL1.1") ? options : "-cl-std=CL1.2 -w";
    return REAL(clBuildProgram)(program, 1, &(cl_device_id){pocl()}, own, notify, data);
}

// ---- Launches and transfers

static size_t group_limit(void) {
    return atoi(getenv("MOCK_GROUP_LIMIT") ?: "1024");
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what, size_t room,
                                void* out, size_t* needed) {
    if (what == CL_KERNEL_WORK_GROUP_SIZE) return VALUE(size_t, group_limit());
    return REAL(clGetKernelWorkGroupInfo)(kernel, pocl(), what, room, out, needed);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
                              const size_t* global, const size_t* local, cl_uint count, const cl_event* awaited,
                              cl_event* own) {
    if (*local > group_limit()) return CL_INVALID_WORK_GROUP_SIZE;
    LOG("launch %zu %zu\n", offset ? *offset / *local : 0, *global / *local);
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, count, awaited, own);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t bytes,
                            const void* source, cl_uint count, const cl_event* awaited, cl_event* own) {
    LOG("copy %zu\n", bytes);
    return REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, bytes, source, count, awaited, own);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t bytes,
                           void* target, cl_uint count, const cl_event* awaited, cl_event* own) {
    LOG("copy %zu\n", bytes);
    return REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, bytes, target, count, awaited, own);
}
