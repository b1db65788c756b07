// `mbarrier`: a barrier in local memory. A phase ends when all expected threads and bytes have arrived.

typedef ulong Mbarrier;

// No wait in a sound kernel comes near this many tries. An error is better than a device that hangs.
#define MAX_TRIES (1 << 22)

// Before its first use, `fence_async_proxy` and an ordinary barrier must follow.
INLINE void mbarrier_init(__local Mbarrier* barrier, uint arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(SHARED(barrier)), "r"(arrivals) : "memory");
}

INLINE void mbarrier_arrive(__local Mbarrier* barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(SHARED(barrier)) : "memory");
}

// The same with no branch. After a branch that some lanes take, the assembler waits for every `wgmma` from registers.
INLINE void mbarrier_arrive_if(__local Mbarrier* barrier, bool wanted) {
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }"
                 :: "r"(SHARED(barrier)), "r"((uint)wanted) : "memory");
}

// Arrives once all of this thread's `cp.async` so far have completed.
INLINE void mbarrier_arrive_after_copies(__local Mbarrier* barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(SHARED(barrier)) : "memory");
}

// The phase then also waits for TMA to deliver so many bytes.
INLINE void mbarrier_arrive_expect_tx(__local Mbarrier* barrier, uint bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(SHARED(barrier)), "r"(bytes) : "memory");
}

// Waits until the latest phase of this parity has ended. For a new barrier, phase 1 counts as ended.
INLINE void mbarrier_wait(__local Mbarrier* barrier, uint parity) {
    asm volatile("{ .reg .pred p; .reg .b32 tries; mov.b32 tries, 0;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra ended;\n"
                 "add.u32 tries, tries, 1; setp.lt.u32 p, tries, %2; @p bra again; trap;\n"
                 "ended: }" :: "r"(SHARED(barrier)), "r"(parity), "n"(MAX_TRIES) : "memory");
}
