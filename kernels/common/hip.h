// What HIP spells in its own way.

#if !defined(__HIPCC_RTC__) && __has_include(<hip/hip_runtime.h>)
#include <hip/hip_runtime.h>
#endif
#undef __local
