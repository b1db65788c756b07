// Warps: the 32 consecutive threads that run an instruction together. All of a warp must call these.

#define WARP 32

// A `__local` pointer, as an address in PTX's shared state space.
#ifdef __cplusplus
#define SHARED(pointer) ((uint)__cvta_generic_to_shared(pointer))
#else
#define SHARED(pointer) ((uint)(size_t)(pointer))
#endif

INLINE uint lane(void) {
    return (uint)get_local_id(0) % WARP;
}

// The warp's number in its work-group. The shuffle tells the assembler that all lanes agree, so that what is derived
// from it stays in uniform registers.
INLINE uint warp(void) {
    uint number;
    asm volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;" : "=r"(number) : "r"((uint)get_local_id(0) / WARP));
    return number;
}

// The number of the streaming multiprocessor that runs this thread.
INLINE uint compute_unit(void) {
    uint number;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(number));
    return number;
}

INLINE void warp_barrier(void) {
    asm volatile("bar.warp.sync -1;" ::: "memory");
}

INLINE bool any_lane(bool holds) {
    uint any;
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; vote.sync.any.pred p, p, -1; selp.b32 %0, 1, 0, p; }"
                 : "=r"(any) : "r"((uint)holds));
    return any;
}

// A barrier for the first `count` threads, which must be whole warps.
#define NAMED_BARRIER(count) asm volatile("bar.sync 1, %0;" :: "n"(count) : "memory")
