// Copies contiguous elements from the type Input to the type Output. If it WIDENS or NARROWS, one of them holds the
// bits of the 16-bit X_TYPE. It takes the arguments of map.cl.

#if FROM_DOUBLE || TO_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

INLINE Output converted(Input element) {
#if WIDENS
    const float x = WIDEN(X_TYPE, 1, element);
#else
    const Input x = element;
#endif
#if NARROWS && FROM_DOUBLE
    // A float that is rounded to odd gives the same 16 bits as the double would.
    const float near = x;
    const bool is_inexact = isfinite(near) && near != x;
    return NARROW(X_TYPE, 1, as_float((as_uint(near) - (is_inexact && fabs((double)near) > fabs(x))) | is_inexact));
#elif NARROWS
    return NARROW(X_TYPE, 1, (float)x);
#elif TO_BOOL
    return x != 0;
#else
    return x;
#endif
}

KERNEL_OF(GROUP)
void map(uint count, uint passes, long length, __global const Input* x, long x_offset, long x_stride,
         __global Output* y, long y_offset, long y_stride) {
    uint first = (uint)get_group_id(0) * passes * IN_FLIGHT * GROUP + (uint)get_local_id(0);
    for (uint pass = 0; pass < passes && first < count; pass++, first += IN_FLIGHT * GROUP) {
        EACH(i, IN_FLIGHT) {
            const uint index = first + i * GROUP;
            if (index < count) y[y_offset + index] = converted(x[x_offset + index]);
        }
    }
}
