// Pieces meet within the launch. Each saves its sums and draws a ticket, and the last of FAN_IN neighbours adds theirs
// up and goes on in their name, until one group has the whole sum. No group waits for another.
//
// `tickets` holds a zero for each slot, and does again when the launch ends.
#define MEET_PARAMETERS , __global uint* tickets
#define MEET(sums, first, piece, is_last) meet(sums, partials, tickets, first, piece, pieces, is_last)

// Returns whether this group holds its tile's whole sum. `first` is the slot of the tile's first piece.
INLINE bool meet(Sums* sums, __global Vector* partials, __global uint* tickets, uint first, uint piece, uint pieces,
                 __local uint* is_last) {
    for (uint stride = 1; stride < pieces; stride *= FAN_IN) {
        const uint eldest = piece / (stride * FAN_IN) * (stride * FAN_IN);
        const uint count = min((uint)FAN_IN, (pieces - eldest - 1) / stride + 1);
        save_sums(slot_at(partials, first + piece), sums);
        SUMS_BARRIER();
        if (get_local_id(0) == 0) {
            // No other meeting, in this round or another, has the same second slot.
            __global uint* ticket = tickets + first + eldest + stride;
            DEVICE_FENCE();
            *is_last = count == 1 || atomic_inc(ticket) == count - 1;
            DEVICE_FENCE();
            if (*is_last && count > 1) *ticket = 0;
        }
        SUMS_BARRIER();
        if (!*is_last) return false;
        gather_sums(sums, slot_at(partials, first + eldest), count, stride);
        piece = eldest;
    }
    return true;
}
