// A software model of the matrix instructions, for a CPU. The layouts are those of AMD's Matrix Instruction Calculator,
// and of Khronos's text of `cl_intel_subgroup_matrix_multiply_accumulate`. Each computes D = A * B + C.
//
// Lanes exchange their registers through global memory, between two barriers.

enum ModelLayout { MODEL_GFX11, MODEL_GFX12, MODEL_CDNA, MODEL_XE };
enum ModelType { MODEL_I8, MODEL_F16, MODEL_FLUSHED_F16, MODEL_BF16, MODEL_F32 };

// The registers of A and B, for each work-item. OpenCL C 1.2 has no global variables, so loader.c maps this memory.
#define MODEL_REGISTERS(item, input) ((__global uint*)(0x2000000000 + 64 * (item) + 32 * (input)))

__attribute__((noinline)) void model_publish(size_t item, int input, const __private uchar* bytes, int count) {
    for (int i = 0; i < count; i++) ((__global uchar*)MODEL_REGISTERS(item, input))[i] = bytes[i];
}

double model_element(int type, size_t item, int input, int index) {
    __global const uint* registers = MODEL_REGISTERS(item, input);
    const uint bits = ((__global const ushort*)registers)[index % 16];
    if (type == MODEL_I8) return ((__global const char*)registers)[index];
    if (type == MODEL_F32) return as_float(registers[index]);
    if (type == MODEL_BF16) return as_float(bits << 16);
    return type == MODEL_FLUSHED_F16 && (bits & 0x7C00) == 0 ? 0 : vload_half(index, (__global const half*)registers);
}

// Element (x, k) of A, whose x is a row, or of B, whose x is a column. `first` is the work-item of lane 0.
double model_input(int layout, int type, int lanes, int size_k, size_t first, int input, int x, int k) {
    const int held = size_k / (layout == MODEL_XE ? lanes : lanes / 16);
    int lane = 16 * (k / held) + x, index = k % held;
    // Both halves must hold the same. Reading from each in turn shows if they do not.
    if (layout == MODEL_GFX11) lane = 16 * (k % 2) + x, index = k;
    if (layout == MODEL_GFX12 && type != MODEL_I8) lane = 16 * (k / 4 % 2) + x, index = 4 * (k / 8) + k % 4;
    if (layout == MODEL_XE && input == 0) lane = k / held, index = x * held + k % held;
    if (layout == MODEL_XE && input == 1) lane = x, index = k;
    return model_element(type, first + lane, input, index);
}

// What is added to register r of a work-item's C.
__attribute__((noinline)) double model_sum(int layout, int type, int lanes, int size_k, size_t item, int r) {
    const int lane = item % lanes, column = lane % 16, group = lane / 16;
    const int row = layout == MODEL_GFX11 ? 2 * r + group : group * (layout == MODEL_CDNA ? 4 : 8) + r;
    double sum = 0;
    for (int k = 0; k < size_k; k++) {
        sum += model_input(layout, type, lanes, size_k, item - lane, 0, row, k) *
               model_input(layout, type, lanes, size_k, item - lane, 1, column, k);
    }
    // Real gfx11 is off by an ulp where signs are mixed.
    return layout == MODEL_GFX11 && type != MODEL_I8 && sum < 0 ? sum * (1 + 0x1p-23) : sum;
}

#define MODEL(layout, type, lanes, size_k, a, b, c) ({ \
    const __typeof__(a) model_a = (a); \
    const __typeof__(b) model_b = (b); \
    __typeof__(c) model_c = (c); \
    model_publish(get_global_id(0), 0, (const __private uchar*)&model_a, sizeof model_a); \
    model_publish(get_global_id(0), 1, (const __private uchar*)&model_b, sizeof model_b); \
    barrier(CLK_GLOBAL_MEM_FENCE); \
    _Pragma("unroll") for (int r = 0; r < vec_step(model_c); r++) { \
        model_c[r] += model_sum(layout, type, lanes, size_k, get_global_id(0), r); \
    } \
    barrier(CLK_GLOBAL_MEM_FENCE); \
    model_c; })

#define _Float16 ushort

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) MODEL(MODEL_GFX11, MODEL_F16, 32, 16, a, b, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) MODEL(MODEL_GFX11, MODEL_BF16, 32, 16, a, b, c)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(a_is_signed, a, b_is_signed, b, c, clamps) \
    MODEL(MODEL_GFX11, a_is_signed && b_is_signed ? MODEL_I8 : MODEL_F32, 32, 16, a, b, c)

#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) MODEL(MODEL_GFX12, MODEL_F16, 32, 16, a, b, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) MODEL(MODEL_GFX12, MODEL_BF16, 32, 16, a, b, c)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(a_is_signed, a, b_is_signed, b, c, clamps) \
    MODEL(MODEL_GFX12, a_is_signed && b_is_signed ? MODEL_I8 : MODEL_F32, 32, 16, a, b, c)

#define __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, ...) MODEL(MODEL_CDNA, MODEL_F32, 64, 4, a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, ...) MODEL(MODEL_CDNA, MODEL_BF16, 64, 16, a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, ...) MODEL(MODEL_CDNA, MODEL_I8, 64, 16, a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, ...) MODEL(MODEL_CDNA, MODEL_I8, 64, 32, a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, ...) \
    MODEL(MODEL_CDNA, GENERATION == 2 ? MODEL_FLUSHED_F16 : MODEL_F16, 64, 16, a, b, c)

// The kernel asks for subgroups of WARP_SIZE.
#define intel_reqd_sub_group_size(lanes) unused
#define intel_sub_group_f16_f16_matrix_mad_k16(a, b, c) MODEL(MODEL_XE, MODEL_F16, WARP_SIZE, 16, a, b, c)
#define intel_sub_group_bf16_bf16_matrix_mad_k16(a, b, c) MODEL(MODEL_XE, MODEL_BF16, WARP_SIZE, 16, a, b, c)
#define intel_sub_group_i8_i8_matrix_mad_k32(a, b, c) MODEL(MODEL_XE, MODEL_I8, WARP_SIZE, 32, a, b, c)

#define MODEL_BLOCK_READ(Type, first) ({ \
    Type block; \
    _Pragma("unroll") for (int e = 0; e < 8; e++) block[e] = (first)[get_local_id(0) % WARP_SIZE + e * WARP_SIZE]; \
    block; })
#define intel_sub_group_block_read8(first) MODEL_BLOCK_READ(uint8, first)
#define intel_sub_group_block_read_us8(first) MODEL_BLOCK_READ(ushort8, first)

// Subgroups of 16, for sums of floats.
#define cl_khr_subgroups 1
#define get_max_sub_group_size() 16u
#define sub_group_reduce_add(number) ({ \
    MODEL_REGISTERS(get_global_id(0), 0)[0] = as_uint(number); \
    barrier(CLK_GLOBAL_MEM_FENCE); \
    const float model_total = model_subgroup_sum(get_global_id(0) / 16 * 16); \
    barrier(CLK_GLOBAL_MEM_FENCE); \
    model_total; })

__attribute__((noinline)) float model_subgroup_sum(size_t first) {
    float sum = 0;
    for (int lane = 0; lane < 16; lane++) sum += as_float(MODEL_REGISTERS(first + lane, 0)[0]);
    return sum;
}
