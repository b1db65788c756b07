// Who computes what. A warp owns blocks of 16 rows by WARP_N columns, which its lanes hold as the matrix units leave
// them. The family says where they are, with `warp_corner` and ROW_OF.

#define WARP_N (THREAD_N * 4)

// A warp that has none never asks.
INLINE bool holds_sums(void) {
    return true;
}

INLINE uint member(void) {
    return get_local_id(0);
}

INLINE Position warp_corner(void);

// This member's first row and column within the tile.
INLINE Position member_corner(void) {
    const Position corner = {warp_corner().m + lane() / 4, warp_corner().n + lane() % 4 * VECTOR_N};
    return corner;
}
