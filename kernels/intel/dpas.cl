// The `dpas` family: Intel's matrix cores (XMX), through `cl_intel_subgroup_matrix_multiply_accumulate`. A subgroup has
// 8 lanes on Arc's A series, and 16 from Battlemage on.
//
// The instruction takes 32 bytes of k, which is one slab. Each lane holds those of one row of A. The lanes share eight
// columns of B, and each holds a few bytes of every column.

#include "gemm/tile.h"

#undef KERNEL_OF
#define KERNEL_OF(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1), intel_reqd_sub_group_size(WARP_SIZE)))

typedef int8 FragmentA;

INLINE FragmentA read_a(__local const uchar* first) {
    return ((__local const int8*)first)[get_local_id(0) % WARP_SIZE];
}

// A block read gives lane l the elements l, l + WARP_SIZE, and so on.
#if WARP_SIZE == 8
typedef int8 FragmentB;

INLINE FragmentB read_b(__local const uchar* first) {
    return as_int8(intel_sub_group_block_read8((__local const uint*)first));
}
#else
typedef short8 FragmentB;

INLINE FragmentB read_b(__local const uchar* first) {
    return as_short8(intel_sub_group_block_read_us8((__local const ushort*)first));
}
#endif

INLINE Vector multiply(FragmentA a, FragmentB b, Vector acc) {
#if INTEGER
    return intel_sub_group_i8_i8_matrix_mad_k32(b, a, acc);
#elif BF16_INPUTS
    return intel_sub_group_bf16_bf16_matrix_mad_k16(b, a, acc);
#else
    return intel_sub_group_f16_f16_matrix_mad_k16(b, a, acc);
#endif
}

#include "matrix/main_loop.cl"
