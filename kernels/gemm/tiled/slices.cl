// A work-group's whole sum over its terms, which ends up with the first team.

// The local memory that a kernel declares, in a type that is aligned for every use. The stages lie in it first, and the
// teams' sums afterwards.
#define DECLARE_SHARED(name) LOCAL_ARRAY(NUMBERS(VECTOR), name, SHARED_VECTORS, sizeof(NUMBERS(VECTOR)))

// The upper half of the teams hand their sums to the lower half, until one is left.
INLINE void add_slices(Sums* sums, __local Vector* shared) {
    for (uint lower = SLICES / 2; lower > 0; lower /= 2) {
        const uint pair = slice() & (lower - 1);
        __local Vector* seat = shared + (SLICES_FIRST ? member() * (SLICES / 2) + pair : pair * TEAM + member());
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice() - pair == lower) EACH_RUN(i, j) seat[(i * RUNS_N + j) * (THREADS / 2)] = sums->at[i][j].all;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (slice() < lower) EACH_RUN(i, j) sums->at[i][j].all += seat[(i * RUNS_N + j) * (THREADS / 2)];
    }
}

INLINE void sum_tile(Sums* sums, const Input* a, const Input* b, Position tile, __local NUMBERS(VECTOR)* shared) {
    // From 1 to STEP, or 0 when there are no terms.
    const int first_depth = a->size_k == 0 ? 0 : (uint)(a->size_k - 1) % STEP + 1;
    clear(sums);
    accumulate(sums, a, b, tile, member_corner(), first_depth, (__local Number*)shared);
    add_slices(sums, (__local Vector*)shared);
}
