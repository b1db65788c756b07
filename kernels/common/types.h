// What every kernel may assume beyond its language. The parts that follow define three types:
//
//   Real     float or double                                             single.h, double.h
//   Number   what is multiplied and summed: a Real, or a pair of them    real.h, complex.h
//   Element  what lies in memory: a Number, or 16 bits                   plain.h, narrow.h

// The factor must be a power of two. Under 3, NVIDIA's compiler gets a loop wrong when two passes are left over.
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(factor) PRAGMA(unroll factor)

// A loop that is unrolled whole. Private arrays stay in registers only while all their indices come from such loops.
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

#define JOIN(a, b) a##b
#define TEXT(word) #word

// A vector of Numbers. Vectors are loaded through pointer casts, because `vloadN` aborts on llvmpipe.
#define NUMBERS(width) JOIN(Numbers, width)

// Numbers that move and multiply together, and can be picked by index.
#define PACK(width) union { NUMBERS(width) all; Number each[width]; }
