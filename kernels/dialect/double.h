#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double Real;
#define REALS(count) JOIN(double, count)
