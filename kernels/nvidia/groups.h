// The search of gemm/groups.h, by a whole warp. Each lane takes one of 32 groups at a time.

#include "nvidia/ptx/warp.h"

INLINE Rows rows_of_tile(uint number, int length, int side, uint across, __global const int* sizes, int groups) {
    int entry = 0, first = length, count = 1, next_row = 0;
    uint within = 0, next_tile = 0;
    UNROLL_BY(1) for (int base = 0; base < groups && next_tile <= number; base += WARP) {
        // The last group takes the rest, which leaves nothing for the lanes after it.
        const int g = base + lane(), asked = g < groups - 1 ? min(max(sizes[g], 0), length) : length;
        const int end = next_row + prefix_sum(asked, length - next_row), before = shuffle_up(end, 1, next_row);
        const uint tiles = (uint)(end - before + side - 1) / side * across;
        const uint last_tile = next_tile + prefix_sum(tiles, 0x7FFFFFFF), own = number - (last_tile - tiles);
        const int found = first_lane(own < tiles);
        if (found >= 0) {
            entry = base + found, within = shuffle_from(own, found);
            first = shuffle_from(before, found), count = shuffle_from(end - before, found);
        }
        next_row = shuffle_from(end, WARP - 1);
        next_tile = shuffle_from(last_tile, WARP - 1);
    }
    const Rows rows = {entry, within, first, count};
    return rows;
}
