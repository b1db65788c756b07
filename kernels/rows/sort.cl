// The `ranks` family: a stable sort of each row, in which every thread counts the keys that come before its own. The
// work is quadratic, but there is no barrier and no atomic, and all threads of a row load the same key together.
//
// Without BY_GROUP, the keys are floats, and a row of y lists their positions in sorted order. With it, each key names
// a group. A row of y then has each key's place in that order, or -1 if there is no such group, and each group's size.

// An integer that sorts as the element does.
INLINE uint key_of(uint bits, uint groups) {
#if BY_GROUP
    return min(bits, groups);
#else
    const uint ascending = bits >> 31 ? ~bits : bits | 0x80000000u;
    return DESCENDING ? ~ascending : ascending;
#endif
}

KERNEL_OF(GROUP)
void sort(uint count, uint length, uint groups, __global const uint* restrict x, long x_offset,
          __global int* restrict y, long y_offset) {
    const uint number = (uint)get_group_id(0) * GROUP + (uint)get_local_id(0);
    const uint row = number / (length + groups), own = number % (length + groups);
    if (row >= count) return;
    x += x_offset + (long)row * length;
    y += y_offset + (long)row * (length + groups);

    // The thread of a group's size stands after all keys, so it counts every tie.
    const uint key = own < length ? key_of(x[own], groups) : own - length;
    uint smaller = 0, earlier_ties = 0;
    UNROLL_BY(8) for (uint at = 0; at < length; at++) {
        const uint other = key_of(x[at], groups);
        smaller += other < key;
        earlier_ties += other == key && at < own;
    }
#if BY_GROUP
    y[own] = own >= length ? (int)earlier_ties : key < groups ? (int)(smaller + earlier_ties) : -1;
#else
    y[smaller + earlier_ties] = own;
#endif
}
