// Copies contiguous elements from a 16-bit type to float if WIDENS, and otherwise back. It takes the
// arguments of map.cl.

#if WIDENS
typedef ELEMENTS(X_TYPE, 1) Input;
typedef float Output;
#define CONVERT(x) WIDEN(X_TYPE, 1, x)
#else
typedef float Input;
typedef ELEMENTS(X_TYPE, 1) Output;
#define CONVERT(x) NARROW(X_TYPE, 1, x)
#endif

KERNEL_OF(GROUP)
void map(uint count, uint passes, long length, __global const Input* x, long x_offset, long x_stride,
         __global Output* y, long y_offset, long y_stride) {
    uint first = (uint)get_group_id(0) * passes * IN_FLIGHT * GROUP + (uint)get_local_id(0);
    for (uint pass = 0; pass < passes && first < count; pass++, first += IN_FLIGHT * GROUP) {
        EACH(i, IN_FLIGHT) {
            const uint index = first + i * GROUP;
            if (index < count) y[y_offset + index] = CONVERT(x[x_offset + index]);
        }
    }
}
