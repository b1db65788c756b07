// Copies from global to local memory that pass no register, on sm_80 and later. They end in batches, in order.

// Starts a copy of 4, 8 or 16 aligned bytes. Unless `inside`, it reads nothing and writes zeros. Only the widest copy
// can leave the first level of cache alone.
#define COPY_OR_ZERO(bytes, target, source, inside) JOIN(COPY_, bytes)(target, source, inside)
#define COPY_4(target, source, inside) COPY("ca", "4", target, source, inside)
#define COPY_8(target, source, inside) COPY("ca", "8", target, source, inside)
#define COPY_16(target, source, inside) COPY("cg", "16", target, source, inside)

// The same for bytes that will soon be read again.
#define COPY_AND_CACHE(bytes, target, source, inside) COPY("ca", TEXT(bytes), target, source, inside)

#define COPY(cache, bytes, target, source, inside) \
    asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; " \
                 "cp.async." cache ".shared.global.L2::128B [%0], [%1], " bytes ", p; }" \
                 :: "r"(SHARED(target)), "l"((ulong)(source)), "r"((uint)(inside)) : "memory")

INLINE void end_batch_of_copies(void) {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all of this work-item's batches but the latest `pending`.
#define AWAIT_COPIES(pending) asm volatile("cp.async.wait_group %0;" :: "n"(pending) : "memory")
