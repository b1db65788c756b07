// Split-K. The first `whole` tiles get one work-group each. The other `cut` tiles, which would leave part of the device
// idle, get `pieces` work-groups each, and every piece but the last sums `depth` terms.
//
// Pieces meet in `partials`, which has a slot for each. Slots are always added in the order of their places, whichever
// was filled first, so every run gives the same bits.
#define SPLIT_PARAMETERS uint whole, uint cut, uint pieces, int depth, __global Vector* partials

#define SLOT (THREAD_M * RUNS_N * TEAM)

// This member's place in slot `index`. Only the first team holds sums.
INLINE __global Vector* slot_at(__global Vector* partials, uint index) {
    return partials + (long)index * SLOT + member();
}

INLINE void save_sums(__global Vector* slot, const Sums* sums) {
    if (slice() == 0) EACH_RUN(i, j) slot[(i * RUNS_N + j) * TEAM] = sums->at[i][j].all;
}

// The sum of `count` slots that are `stride` apart. Adding SLOTS_AT_ONCE of them keeps enough loads in flight.
INLINE void gather_sums(Sums* sums, __global const Vector* slot, uint count, uint stride) {
    clear(sums);
    if (slice() != 0) return;
    UNROLL_BY(SLOTS_AT_ONCE) for (uint added = 0; added < count; added++, slot += (long)stride * SLOT) {
        EACH_RUN(i, j) sums->at[i][j].all += slot[(i * RUNS_N + j) * TEAM];
    }
}
