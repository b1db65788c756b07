// What WMMA and MFMA share. Both multiply 16 x 16 fragments, in which lane l has row or column l % 16 of each input.
// The including file defines:
//
//   Operand               the type of the instruction's two inputs
//   INSTRUCTION(a, b, c)  the instruction
//   OWN_SLABS             the slabs of a step that each lane reads
//   FIRST_SLAB(lane)      the first of them
//   COLUMN(lane)          the column of B that the lane reads
//
// A slab has 16 bytes of k, which may be the Operands of several instructions. The lanes then hold k in another order
// than the manuals give. That changes no product, since A and B have the same order.

typedef union {
    uint4 slabs[OWN_SLABS];
    Operand operands[OWN_SLABS * sizeof(uint4) / sizeof(Operand)];
} Fragment;

typedef Fragment FragmentA;
typedef Fragment FragmentB;

INLINE Fragment read_fragment(__local const uchar* line, uint pitch) {
    Fragment fragment;
    EACH(s, OWN_SLABS) {
        fragment.slabs[s] = *(__local const uint4*)(line + (FIRST_SLAB(get_local_id(0) % WARP_SIZE) + s) * pitch);
    }
    return fragment;
}

INLINE FragmentA read_a(__local const uchar* first) {
    return read_fragment(first + get_local_id(0) % 16 * SLAB_BYTES, A_PITCH);
}

INLINE FragmentB read_b(__local const uchar* first) {
    return read_fragment(first + COLUMN(get_local_id(0) % 16) * SLAB_BYTES, B_PITCH);
}

// In HIP, our vectors are not the compiler's.
typedef Number NativeVector __attribute__((ext_vector_type(VECTOR_N)));

INLINE Vector multiply(FragmentA a, FragmentB b, Vector sum) {
    union { Vector own; NativeVector native; } acc;
    acc.own = sum;
    EACH(i, sizeof(Fragment) / sizeof(Operand)) acc.native = INSTRUCTION(b.operands[i], a.operands[i], acc.native);
    return acc.own;
}
