// The little that the kernels need of a vendor's headers, for a clang that has none.

#if defined(__clang__) && !defined(__global__)
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __clz(bits) ((bits) == 0 ? 32 : __builtin_clz(bits))
#define __umulhi(a, b) ((unsigned)((unsigned long long)(a) * (b) >> 32))
struct Index { unsigned x; };

#ifdef __HIP__
#define __launch_bounds__(size) __attribute__((amdgpu_flat_work_group_size(1, size)))
#define threadIdx Index{__builtin_amdgcn_workitem_id_x()}
#define blockIdx Index{__builtin_amdgcn_workgroup_id_x()}
#define blockDim Index{__builtin_amdgcn_workgroup_size_x()}
#define gridDim Index{__builtin_amdgcn_grid_size_x() / blockDim.x}
#define __syncthreads() \
    (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
     __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#define LIBRARY(name, suffix, bits) "__ocml_" #name "_f" #bits
extern "C" int hipLaunchKernel(...);
#else
#define __launch_bounds__(size) __attribute__((launch_bounds(size)))
#define threadIdx Index{(unsigned)__nvvm_read_ptx_sreg_tid_x()}
#define blockIdx Index{(unsigned)__nvvm_read_ptx_sreg_ctaid_x()}
#define blockDim Index{(unsigned)__nvvm_read_ptx_sreg_ntid_x()}
#define gridDim Index{(unsigned)__nvvm_read_ptx_sreg_nctaid_x()}
#define __cvta_generic_to_shared(pointer) (unsigned long long)(__attribute__((address_space(3))) const void*)(pointer)
#define LIBRARY(name, suffix, bits) "__nv_" #name #suffix
#endif

template <class T> __device__ __forceinline__ T atomicAdd(T* place, T step) {
    return __atomic_fetch_add(place, step, __ATOMIC_RELAXED);
}
template <class T> __device__ __forceinline__ T atomicMax(T* place, T value) {
    return __atomic_fetch_max(place, value, __ATOMIC_RELAXED);
}

// Functions that are instructions, and those that the vendor's library has.
#define BUILT_IN(name) \
    template <class... T> __device__ __forceinline__ float name##f(T... a) { return __builtin_##name##f(a...); } \
    template <class... T> __device__ __forceinline__ double name(T... a) { return __builtin_##name(a...); }
#define LINKED(name, single_parameters, double_parameters) \
    __device__ float name##f single_parameters asm(LIBRARY(name, f, 32)); \
    __device__ double name double_parameters asm(LIBRARY(name, , 64));
#define UNARY(name) LINKED(name, (float), (double))
BUILT_IN(fma) BUILT_IN(fabs) BUILT_IN(floor) BUILT_IN(ceil) BUILT_IN(rint) BUILT_IN(sqrt) BUILT_IN(fmin) BUILT_IN(fmax)
UNARY(rsqrt) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf)
LINKED(pow, (float, float), (double, double))
#endif
