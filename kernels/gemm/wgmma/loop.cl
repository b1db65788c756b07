// The team's main loop. One step's products are always in flight, so a stage is let go a step late. `rows` is the place
// of the warpgroup's first row.

INLINE void accumulate(Sums* sums, __local Shared* shared, Cursor* cursor, int terms, uint rows) {
    uint previous = 0;
    pin(sums);
    UNROLL_BY(1) for (int k = 0; k < terms; k += STEP) {
        const uint stage = take_full(shared, cursor);
        begin_products();
        start_step(sums, shared->stages[stage] + rows, shared->stages[stage] + A_BYTES, true);
        end_products();
        AWAIT_PRODUCTS(1);
        if (k > 0) let_go(shared, previous);
        previous = stage;
    }
    AWAIT_PRODUCTS(0);
    pin(sums);
    if (terms > 0) let_go(shared, previous);
}
