// As much of OpenCL C as the kernels use, in the C++ of CUDA and HIP. It stands in a namespace, where its names hide
// the vendor's.

// The kernels convert numbers in initialisers, as C allows, and join conditions with `&`, which does not branch. Some
// headers hold more than a kernel uses.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wc++11-narrowing"
#pragma clang diagnostic ignored "-Wparentheses"
#else
#pragma nv_diag_suppress 177, 186, 550, 2361
#endif

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long long ulong;
static_assert(sizeof(long) == 8, "the kernels take `long` to have 64 bits");

#define INLINE static __device__ __forceinline__
#define __kernel extern "C" __global__
#define KERNEL_OF(size) __kernel __launch_bounds__(size)
#define __global
#define __local
#define restrict __restrict__

// CUDA gives a block more than 48 KiB only if its launch asks for it.
#define LOCAL __shared__
#ifdef DYNAMIC_LOCAL_BYTES
#define LOCAL_ARRAY(type, name, count, alignment) \
    static_assert(sizeof(type) * (count) <= DYNAMIC_LOCAL_BYTES, "the launch asks for too little"); \
    extern __shared__ __attribute__((aligned(alignment))) char dynamic_local[]; \
    type* const name = (type*)dynamic_local
#else
#define LOCAL_ARRAY(type, name, count, alignment) __shared__ __attribute__((aligned(alignment))) type name[count]
#endif

// Launches have one dimension.
INLINE uint get_local_id(int) { return threadIdx.x; }
INLINE uint get_group_id(int) { return blockIdx.x; }
INLINE uint get_num_groups(int) { return gridDim.x; }
INLINE ulong get_global_id(int) { return (ulong)blockIdx.x * blockDim.x + threadIdx.x; }

#define barrier(fences) __syncthreads()
INLINE uint atomic_inc(uint* counter) { return atomicAdd(counter, 1u); }
INLINE uint atomic_add(volatile uint* counter, uint value) { return atomicAdd((uint*)counter, value); }
INLINE uint atomic_max(volatile uint* counter, uint value) { return atomicMax((uint*)counter, value); }
INLINE uint clz(uint bits) { return __clz(bits); }
INLINE uint mul_hi(uint a, uint b) { return __umulhi(a, b); }

// Vectors. A number becomes one by filling its lanes, and every operator works lane by lane. A union of `x, y, z, w`
// and an array would be shorter, but nvcc would copy it as integers, and schedule the main loops worse.
#define MEMBER __device__ __forceinline__
template <class T, int N> struct Vec;
template <class T, int N> struct Lanes {
    typedef Vec<T, N / 2> Half;
    T each[N];
    MEMBER T& at(int i) { return each[i]; }
};
template <class T> struct Lanes<T, 2> {
    typedef T Half;
    T x, y;
    MEMBER T& at(int i) { return i == 0 ? x : y; }
};
template <class T> struct Lanes<T, 4> {
    typedef Vec<T, 2> Half;
    T x, y, z, w;
    MEMBER T& at(int i) { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
};
template <class V> union Halves { V all; typename V::Half half[2]; };

#define LANE_BY_LANE(Type, value) { Type v; _Pragma("unroll") for (int i = 0; i < N; i++) v.at(i) = value; return v; }
#define FRIEND friend MEMBER
#define ARITHMETIC(op) \
    FRIEND Vec operator op(Vec a, Vec b) LANE_BY_LANE(Vec, a.at(i) op b.at(i)) \
    FRIEND void operator op##=(Vec& a, Vec b) { a = a op b; }
#define COMPARISON(op) FRIEND Mask operator op(Vec a, Vec b) LANE_BY_LANE(Mask, a.at(i) op b.at(i))

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vec : Lanes<T, N> {
    typedef typename Lanes<T, N>::Half Half;
    typedef Vec<bool, N> Mask;

    Vec() = default;
    MEMBER Vec(T a) { _Pragma("unroll") for (int i = 0; i < N; i++) this->at(i) = a; }
    MEMBER Vec(T a, T b, T c, T d) : Vec(Half(a, b), Half(c, d)) {}
    MEMBER Vec(Half a, Half b) { Halves<Vec> v; v.half[0] = a, v.half[1] = b, *this = v.all; }
    MEMBER Half half(int which) const { const Halves<Vec> v = {*this}; return v.half[which]; }

    ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/) ARITHMETIC(&) ARITHMETIC(|) ARITHMETIC(^)
    ARITHMETIC(<<) ARITHMETIC(>>)
    COMPARISON(<) COMPARISON(<=) COMPARISON(>) COMPARISON(==) COMPARISON(!=) COMPARISON(||)
    FRIEND Vec operator-(Vec a) LANE_BY_LANE(Vec, -a.at(i))
    FRIEND Vec exchanged(Vec a) LANE_BY_LANE(Vec, a.at(i ^ 1))
    FRIEND Vec choose(Mask which, Vec a, Vec b) LANE_BY_LANE(Vec, which.at(i) ? a.at(i) : b.at(i))
};

template <class T> INLINE T choose(bool which, T a, T b) { return which ? a : b; }

#define LITERAL(type) type
#define LOWER(vector) (vector).half(0)
#define UPPER(vector) (vector).half(1)
#define SELECT choose
#define EXCHANGED(pairs, vector) exchanged(vector)

// A type's vectors, and the conversions to each: of the bits, and of the value.
#define AS(Type) \
    template <class From> INLINE Type as_##Type(From a) { union { From from; Type to; } v = {a}; return v.to; }
#define VECTOR_TYPE(T, count) \
    typedef Vec<T, count> T##count; \
    AS(T##count) \
    template <class From, int N> INLINE T##count convert_##T##count(Vec<From, N> a) LANE_BY_LANE(T##count, (T)a.at(i))
#define TYPES(T) \
    AS(T) \
    template <class From> INLINE T convert_##T(From a) { return (T)a; } \
    VECTOR_TYPE(T, 2) VECTOR_TYPE(T, 4) VECTOR_TYPE(T, 8) VECTOR_TYPE(T, 16)
TYPES(uchar) TYPES(ushort) TYPES(int) TYPES(uint) TYPES(ulong) TYPES(float) TYPES(double)

// Functions of floats, of doubles, and of vectors of either.
#define REAL_FUNCTION(name) \
    template <class... R> INLINE float name(float a, R... r) { return ::name##f(a, r...); } \
    template <class... R> INLINE double name(double a, R... r) { return ::name(a, r...); } \
    template <class T, int N, class... R> \
    INLINE Vec<T, N> name(Vec<T, N> a, R... r) LANE_BY_LANE(decltype(a), name(a.at(i), r.at(i)...))
REAL_FUNCTION(fma) REAL_FUNCTION(fabs) REAL_FUNCTION(floor) REAL_FUNCTION(ceil) REAL_FUNCTION(rint) REAL_FUNCTION(sqrt)
REAL_FUNCTION(rsqrt) REAL_FUNCTION(pow) REAL_FUNCTION(exp) REAL_FUNCTION(expm1) REAL_FUNCTION(log) REAL_FUNCTION(log1p)
REAL_FUNCTION(sin) REAL_FUNCTION(cos) REAL_FUNCTION(tanh) REAL_FUNCTION(erf) REAL_FUNCTION(fmin) REAL_FUNCTION(fmax)

template <int N> INLINE Vec<uint, N> mul_hi(Vec<uint, N> a, Vec<uint, N> b)
    LANE_BY_LANE(decltype(a), mul_hi(a.at(i), b.at(i)))
template <class T> INLINE T mad(T a, T b, T c) { return a * b + c; }
template <class T> INLINE T mad24(T a, T b, T c) { return a * b + c; }
template <class T> INLINE T min(T a, T b) { return choose(b < a, b, a); }
template <class T> INLINE T max(T a, T b) { return choose(a < b, b, a); }
template <class T> INLINE bool isnan(T a) { return a != a; }
template <class T> INLINE bool isunordered(T a, T b) { return a != a || b != b; }
template <class T> INLINE bool isfinite(T a) { return a - a == 0; }

// Compilers that run within a program have no C library.
#ifndef INFINITY
#define INFINITY as_float(0x7F800000)
#define NAN as_float(0x7FC00000)
#endif
#ifndef INT_MAX
#define INT_MAX 0x7FFFFFFF
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xFFFFFFFFu
#endif
