// The `mfma` family: the matrix cores of CDNA 2 (gfx90a) and CDNA 3 (gfx942), in waves of 64.

#include "gemm/tile.h"

// Each quarter of a wave holds a quarter of k, and gets four neighbouring rows of the result.
#define OWN_SLABS 1
#define FIRST_SLAB(lane) ((lane) / 16)
#define COLUMN(lane) (lane)

// The last three arguments would broadcast an input among lanes.
#define MFMA(types, a, b, c) __builtin_amdgcn_mfma_##types(a, b, c, 0, 0, 0)

#if INTEGER && GENERATION == 2
typedef int Operand;
#define INSTRUCTION(a, b, c) MFMA(i32_16x16x16i8, a, b, c)
#elif INTEGER
typedef long Operand;
#define INSTRUCTION(a, b, c) MFMA(i32_16x16x32_i8, a, b, c)
#elif BF16_INPUTS
typedef short Operand __attribute__((ext_vector_type(4)));
#define INSTRUCTION(a, b, c) MFMA(f32_16x16x16bf16_1k, a, b, c)
#elif GENERATION == 2
// CDNA 2's instruction for `f16` takes subnormal inputs for 0, and those begin at 6e-5. The one for `f32` has a quarter
// of its rate, but is exact.
typedef ushort Operand;
#define INSTRUCTION(a, b, c) MFMA(f32_16x16x4f32, WIDEN(f16, 1, a), WIDEN(f16, 1, b), c)
#else
typedef _Float16 Operand __attribute__((ext_vector_type(4)));
#define INSTRUCTION(a, b, c) MFMA(f32_16x16x16f16, a, b, c)
#endif

#include "amd/fragments.h"
#include "matrix/main_loop.cl"
