// Reads a buffer once, as STREAMS stretches side by side, since a CPU fetches ahead in each. In every stretch, a
// work-group takes `passes` runs of one vector for each of its work-items.

typedef PACK(WIDTH) Vector;

INLINE size_t place(int stream, int pass, int passes) {
    const size_t run = (stream * get_num_groups(0) + get_group_id(0)) * passes + pass;
    return run * get_local_size(0) + get_local_id(0);
}

// Pages that were never written are all one page, and would be read too quickly.
__kernel void fill(__global Vector* buffer, int passes) {
    for (int pass = 0; pass < passes; pass++) {
        EACH(stream, STREAMS) buffer[place(stream, pass, passes)].all = (NUMBERS(WIDTH))(place(stream, pass, passes));
    }
}

__kernel void probe(__global Vector* buffer, int passes) {
    Vector sums[STREAMS];
    EACH(stream, STREAMS) sums[stream].all = 0;
    for (int pass = 0; pass < passes; pass++) {
        EACH(stream, STREAMS) sums[stream].all += buffer[place(stream, pass, passes)].all;
    }
    Real total = 0;
    EACH(stream, STREAMS) EACH(e, WIDTH) total += sums[stream].each[e];
    // It never is, but the compiler cannot know.
    if (total < 0) buffer->each[0] = total;
}
