// Barriers in local memory. A phase ends when all the expected work-items and bytes have arrived, and the next begins.

typedef ulong Barrier;

// No wait in a sound kernel comes near this many tries. An error is better than a device that hangs.
#define PATIENCE (1 << 22)

// Before its first use, `publish_to_engines` and an ordinary barrier must follow.
INLINE void init_barrier(__local Barrier* barrier, uint arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(SHARED(barrier)), "r"(arrivals) : "memory");
}

INLINE void arrive(__local Barrier* barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(SHARED(barrier)) : "memory");
}

// The phase then also waits for the copy engine to deliver so many bytes.
INLINE void arrive_and_expect(__local Barrier* barrier, uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(SHARED(barrier)), "r"(bytes) : "memory");
}

// Waits until the latest phase of this parity has ended. For a new barrier, phase 1 counts as ended.
INLINE void await_phase(__local Barrier* barrier, uint parity) {
    asm volatile("{ .reg .pred p; .reg .b32 tries; mov.b32 tries, 0;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra ended;\n"
                 "add.u32 tries, tries, 1; setp.lt.u32 p, tries, %2; @p bra again; trap;\n"
                 "ended: }" :: "r"(SHARED(barrier)), "r"(parity), "n"(PATIENCE) : "memory");
}
