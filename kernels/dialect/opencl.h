// What every kernel may assume, in OpenCL C 1.1.

// Some AMD drivers cannot call a function, so every helper is dissolved into its kernel.
#define INLINE inline __attribute__((always_inline))

#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(factor) PRAGMA(unroll factor)

// A loop that is unrolled whole. Private arrays stay in registers only while all their indices come from such loops.
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// Floats that move and multiply together, and can be picked by index. They are loaded through pointer casts, because
// `vloadN` aborts on llvmpipe.
typedef union { float all; float each[1]; } Pack1;
typedef union { float2 all; float each[2]; } Pack2;
typedef union { float4 all; float each[4]; } Pack4;

#define JOIN(a, b) a##b
#define PACK(width) JOIN(Pack, width)
#define FLOATS(width) JOIN(Floats, width)
typedef float Floats1;
typedef float2 Floats2;
typedef float4 Floats4;
typedef float8 Floats8;
typedef float16 Floats16;

// The plan sets FUSED. `fma` rounds once, but is emulated or slow on devices that are built around `mad`.
#if FUSED
#define MULTIPLY_ADD fma
#else
#define MULTIPLY_ADD mad
#endif
