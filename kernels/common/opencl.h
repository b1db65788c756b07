// The kernels' language is OpenCL C 1.1, less what C++ cannot mimic. These macros stand for that, and cxx.h defines
// them again for CUDA and HIP.

// Some AMD drivers cannot call a function, so every helper is inlined.
#define INLINE inline __attribute__((always_inline))

// Starts a kernel whose work-groups have this size.
#define KERNEL_OF(size) __kernel __attribute__((reqd_work_group_size(size, 1, 1)))

// Declare local memory. A kernel has at most one LOCAL_ARRAY, which may be as large as the device allows.
#define LOCAL __local
#define LOCAL_ARRAY(type, name, count, alignment) __local type name[count] __attribute__((aligned(alignment)))

// LITERAL(type)(a, b, ...) is a vector of its lanes, or of its two halves.
#define LITERAL(type) (type)
#define LOWER(vector) (vector).lo
#define UPPER(vector) (vector).hi

// Chooses lane by lane.
#define SELECT(condition, then, otherwise) ((condition) ? (then) : (otherwise))

// A vector of so many pairs, with each pair exchanged.
#define EXCHANGED(pairs, vector) (vector).JOIN(EXCHANGE_, pairs)
#define EXCHANGE_1 s10
#define EXCHANGE_2 s1032
#define EXCHANGE_4 s10325476
#define EXCHANGE_8 s1032547698badcfe
