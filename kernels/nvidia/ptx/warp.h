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

INLINE uint shuffle_from(uint value, int source) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(value) : "r"(source));
    return value;
}

// The value of the lane that is `distance` before this one, or `otherwise` if there is none.
INLINE uint shuffle_up(uint value, uint distance, uint otherwise) {
    asm volatile("shfl.sync.up.b32 %0, %0, %1, 0, -1;" : "+r"(value) : "r"(distance));
    return lane() >= distance ? value : otherwise;
}

// The sum over the lanes up to this one, but at most `limit`. The values and the limit are below 2^31.
INLINE uint prefix_sum(uint value, uint limit) {
    EACH(step, 5) value = min(value + shuffle_up(value, 1 << step, 0), limit);
    return value;
}

// The first lane for which this holds, or -1.
INLINE int first_lane(bool holds) {
    uint lanes;
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; }"
                 : "=r"(lanes) : "r"((uint)holds));
    return 31 - (int)clz(lanes & -lanes);
}

// A barrier for the first `count` threads, which must be whole warps.
#define NAMED_BARRIER(count) asm volatile("bar.sync 1, %0;" :: "n"(count) : "memory")
