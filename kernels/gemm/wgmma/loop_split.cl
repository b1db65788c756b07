// The team's main loop in `split` precision. The matrix units cut off what they add, so they get only one step's sum,
// with the small products first. While one warpgroup adds that to its sums, another has the units. `rows` is the place
// of the warpgroup's first row.

// An element that could not be split has made NaN of a whole row or column, so one of each tells.
INLINE bool is_marked(const Sums* step) {
    bool marked = false;
    EACH(j, RUNS_N) marked |= isunordered(step->at[0][j].each[0], step->at[0][j].each[1]);
    EACH(i, THREAD_M) marked |= isnan(step->at[i][0].each[0]);
    return any_lane(marked);
}

INLINE void accumulate(Sums* sums, __local Shared* shared, Cursor* cursor, int terms, uint rows) {
    UNROLL_BY(1) for (int k = 0; k < terms; k += STEP) {
        const uint stage = take_full(shared, cursor);
        __local const char *high = shared->stages[stage], *low = high + A_BYTES + B_BYTES;
        Sums step;
        begin_products();
        start_step(&step, low + rows, high + A_BYTES, false);
        start_step(&step, high + rows, low + A_BYTES, true);
        start_step(&step, high + rows, high + A_BYTES, true);
        end_products();
        AWAIT_PRODUCTS(0);
        pin(&step);
        if (is_marked(&step)) {
            add_plainly(sums, high, member_corner(), 0, min(STEP, terms - k));
            warp_barrier();
            let_go(shared, stage);
        } else {
            let_go(shared, stage);
            EACH_RUN(i, j) sums->at[i][j].all += step.at[i][j].all;
        }
    }
}
