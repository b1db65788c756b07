// Orders this group's accesses to global memory as all other groups see them. NVIDIA's `mem_fence` reaches only the
// work-item's own group.
#define DEVICE_FENCE() asm volatile("fence.acq_rel.gpu;" ::: "memory")
