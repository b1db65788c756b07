// Sums over a subgroup, which need no local memory and no barrier. `summed_lanes(count)` is how many of `count`
// neighbouring threads SUBGROUP_SUM adds up: a whole subgroup if such subgroups divide them, and otherwise 1.
//
// OpenCL does not promise that a subgroup is neighbouring threads. The smoke test would show a driver where it is not.
#if SUBGROUPS
#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#define summed_lanes(count) ((count) % get_max_sub_group_size() == 0 ? get_max_sub_group_size() : 1)
#define SUBGROUP_SUM sub_group_reduce_add
#endif
#endif
#ifndef SUBGROUP_SUM
#define summed_lanes(count) 1
#define SUBGROUP_SUM(number) (number)
#endif
