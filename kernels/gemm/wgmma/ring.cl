// The stages through which the feeding warp hands steps to the team. It runs as far ahead as they allow, into the next
// tile too. A stage is `full` when its bytes have arrived, and `empty` when every warp of the team has let it go.

#define MAPS (POSTS ? 3 : 2)

// All of a work-group's local memory.
typedef struct {
    char stages[STAGES][STAGE_BYTES];
    char outboxes[TEAM / WARP][OUTBOXES][BOX_BYTES];
    Map drafts[MAPS];
    Barrier full[STAGES], empty[STAGES];
    uint is_last;
} Shared;

// A place in the ring, and the parity of the laps that led there.
typedef struct {
    uint stage, lap;
} Cursor;

INLINE void init_ring(__local Shared* shared) {
    EACH(stage, STAGES) {
        init_barrier(&shared->full[stage], 1);
        init_barrier(&shared->empty[stage], TEAM / WARP);
    }
    publish_to_engines();
}

// Returns the stage that the cursor was at.
INLINE uint advance(Cursor* cursor) {
    const uint stage = cursor->stage;
    cursor->stage = stage == STAGES - 1 ? 0 : stage + 1;
    cursor->lap ^= stage == STAGES - 1;
    return stage;
}

INLINE uint take_empty(__local Shared* shared, Cursor* cursor) {
    await_phase(&shared->empty[cursor->stage], cursor->lap ^ 1);
    return advance(cursor);
}

INLINE uint take_full(__local Shared* shared, Cursor* cursor) {
    await_phase(&shared->full[cursor->stage], cursor->lap);
    return advance(cursor);
}

INLINE void let_go(__local Shared* shared, uint stage) {
    if (lane() == 0) arrive(&shared->empty[stage]);
}
