// What stands before a user's kernel, besides its declaration and its knobs. It leaves no name behind but `epilogue`.

#if USER_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#if USER_EPILOGUE
#define SELECT(condition, then, otherwise) ((condition) ? (then) : (otherwise))

inline __attribute__((always_inline)) REAL epilogue(REAL x, REAL bias, REAL residual) {
    typedef REAL Real, T;
    USER_EXPRESSION(T)
}

#undef SELECT
#endif
