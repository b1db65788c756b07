// On a device that may have a watchdog, a long launch is cut into parts, each with a global offset. OpenCL adds that to
// `get_global_id`, but not to `get_group_id`. A kernel that asks for the size of its grid is never cut.
INLINE size_t group_in_whole_grid(void) {
    return get_group_id(0) + get_global_offset(0) / get_local_size(0);
}

#undef get_group_id
#define get_group_id(axis) group_in_whole_grid()
