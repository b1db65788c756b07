// Measures the bandwidth of memory. It reads a buffer once, as STREAMS stretches side by side, since a CPU prefetches
// in each. In every stretch, a work-group reads `passes` times one vector for each of its work-items.

typedef INDEXABLE(WIDTH) Vector;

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
    Vector acc[STREAMS];
    EACH(stream, STREAMS) acc[stream].all = 0;
    for (int pass = 0; pass < passes; pass++) {
        EACH(stream, STREAMS) acc[stream].all += buffer[place(stream, pass, passes)].all;
    }
    Real total = 0;
    EACH(stream, STREAMS) EACH(e, WIDTH) total += acc[stream].each[e];
    // It never is, but the compiler cannot know.
    if (total < 0) buffer->each[0] = total;
}
