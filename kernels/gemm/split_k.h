// Split-K. The first `whole` tiles are one job each. The other `cut` tiles, which would leave part of the device idle,
// are `pieces` jobs each, and every piece but the last sums `depth` terms.
//
// Pieces meet in `partials`, which has a slot for each. Slots are always added in the order of their places, whichever
// was filled first, so every run gives the same bits.
#define SPLIT_PARAMETERS uint whole, uint cut, uint pieces, int depth, __global Vector* partials

// What a work-group does at one time: a whole tile, or a piece of one.
typedef struct {
    uint tile, piece;
    int first, terms;
    bool is_whole;
} Job;

// The whole tiles come first, so that the short pieces fill the gaps at the end. Neighbouring pieces take the same
// terms of different tiles, and so share their inputs in the cache.
INLINE Job job_at(uint number, int k, uint whole, uint cut, int depth) {
    const bool is_whole = number < whole;
    const uint tile = is_whole ? number : whole + (number - whole) % cut, piece = is_whole ? 0 : (number - whole) / cut;
    const int first = piece * depth;
    const Job job = {tile, piece, first, is_whole ? k : min(depth, k - first), is_whole};
    return job;
}

// Whether `sums` are now those of the job's whole tile. One of the `meet_` parts defines MEET.
#define COMPLETE(job, sums, is_last) ((job).is_whole || MEET(sums, ((job).tile - whole) * pieces, (job).piece, is_last))

#define SLOT (THREAD_M * RUNS_N * TEAM)

// This member's place in slot `index`.
INLINE __global Vector* slot_at(__global Vector* partials, uint index) {
    return partials + (long)index * SLOT + member();
}

INLINE void save_sums(__global Vector* slot, const Sums* sums) {
    if (holds_sums()) EACH_RUN(i, j) slot[(i * RUNS_N + j) * TEAM] = sums->at[i][j].all;
}

// The sum of `count` slots that are `stride` apart. Adding SLOTS_AT_ONCE of them keeps enough loads in flight.
INLINE void gather_sums(Sums* sums, __global const Vector* slot, uint count, uint stride) {
    clear(sums);
    if (!holds_sums()) return;
    UNROLL_BY(SLOTS_AT_ONCE) for (uint added = 0; added < count; added++, slot += (long)stride * SLOT) {
        EACH_RUN(i, j) sums->at[i][j].all += slot[(i * RUNS_N + j) * TEAM];
    }
}
