#ifndef __cplusplus
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
typedef double Real;
#define REALS(count) JOIN(double, count)
