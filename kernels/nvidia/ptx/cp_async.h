// `cp.async`, on sm_80 and later: copies from global to local memory that pass no register. They complete in groups.

// Starts a copy of 4, 8 or 16 aligned bytes. Unless `inside`, it reads nothing and writes zeros. Only a copy of 16
// bytes can bypass the L1 cache.
#define CP_ASYNC(bytes, target, source, inside) JOIN(CP_ASYNC_, bytes)(target, source, inside)
#define CP_ASYNC_4(target, source, inside) COPY("ca", "4", target, source, inside)
#define CP_ASYNC_8(target, source, inside) COPY("ca", "8", target, source, inside)
#define CP_ASYNC_16(target, source, inside) COPY("cg", "16", target, source, inside)

// The same through L1, for bytes that will soon be read again.
#define CP_ASYNC_CACHED(bytes, target, source, inside) COPY("ca", TEXT(bytes), target, source, inside)

#define COPY(cache, bytes, target, source, inside) \
    asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; " \
                 "cp.async." cache ".shared.global.L2::128B [%0], [%1], " bytes ", p; }" \
                 :: "r"(SHARED(target)), "l"((ulong)(source)), "r"((uint)(inside)) : "memory")

// These two do nothing unless `wanted`, and need no branch for that. Their target is a SHARED address. The first
// copies 16 bytes. The second reads only the first `present` of its bytes, and writes zeros for the rest.
#define CP_ASYNC_IF(wanted, target, source, inside) \
    asm volatile("{ .reg .pred p, w; setp.eq.b32 p, %2, 0; setp.ne.b32 w, %3, 0; " \
                 "@w cp.async.cg.shared.global.L2::128B [%0], [%1], 16, p; }" \
                 :: "r"(target), "l"((ulong)(source)), "r"((uint)(inside)), "r"((uint)(wanted)) : "memory")
#define CP_ASYNC_PART_IF(wanted, bytes, target, source, present) \
    asm volatile("{ .reg .pred w; setp.ne.b32 w, %4, 0; @w cp.async.ca.shared.global.L2::128B [%0], [%1], %2, %3; }" \
                 :: "r"(target), "l"((ulong)(source)), "n"(bytes), "r"((uint)(present)), "r"((uint)(wanted)) : "memory")

INLINE void cp_async_commit(void) {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all of this thread's groups but the latest `pending`.
#define CP_ASYNC_WAIT(pending) asm volatile("cp.async.wait_group %0;" :: "n"(pending) : "memory")
