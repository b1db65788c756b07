// The `wmma` family: the matrix cores of RDNA 3 (gfx11) and RDNA 4 (gfx12), in waves of 32.

#include "gemm/tile.h"

#if GENERATION == 11
// Both halves of a wave must hold all of k. The lower half gets the even rows of the result, and the upper half the odd
// ones. So B's columns are read interleaved, and each half ends up with eight neighbours.
#define OWN_SLABS 2
#define FIRST_SLAB(lane) 0
#define COLUMN(lane) ((lane) % 2 * 8 + (lane) / 2)
#define OPERAND_K 16
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32
#else
// Each half of a wave holds half of k, and gets eight neighbouring rows of the result.
#define OWN_SLABS 1
#define FIRST_SLAB(lane) ((lane) / 16)
#define COLUMN(lane) (lane)
#define OPERAND_K 8
#define WMMA(types) __builtin_amdgcn_wmma_##types##_w32_gfx12
#endif

#if INTEGER
// Both inputs are signed, and the sum is not clamped.
typedef int Operand __attribute__((ext_vector_type(OPERAND_K / 4)));
#define INSTRUCTION(a, b, c) WMMA(i32_16x16x16_iu8)(true, a, true, b, c, false)
#elif BF16_INPUTS
typedef short Operand __attribute__((ext_vector_type(OPERAND_K)));
#define INSTRUCTION WMMA(f32_16x16x16_bf16)
#else
typedef _Float16 Operand __attribute__((ext_vector_type(OPERAND_K)));
#define INSTRUCTION WMMA(f32_16x16x16_f16)
#endif

#include "amd/fragments.h"
#include "matrix/main_loop.cl"
