// Orders this group's accesses to global memory as all other groups see them. On x86, the atomic operation beside it
// does that already.
#define DEVICE_FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
