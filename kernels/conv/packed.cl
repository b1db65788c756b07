// The packed family's loader of windows. It fills a panel one vector's width at a time.

INLINE void pack_run(__global Number* target, const Input* b, int x, int first_k, int depth) {
    Part windows[VECTOR];
    bool is_contiguous = true;
    EACH(e, VECTOR) {
        windows[e] = window_at(&b->windows, min(x + e, b->size_x - 1));
        is_contiguous &= windows[e].offset == windows[0].offset + e;
    }
    for (int k = 0; k < depth; k++) {
        const Part term = term_of(&b->windows, b->first_k + first_k + k);
        __global const Element* plane = b->origin + term.offset;
#define IS_READ(e) is_in_image(&b->windows, &windows[e], &term)
        PACK(VECTOR) run;
        // All that lies between two elements of the input can be read.
        if (is_contiguous && IS_READ(0) && IS_READ(VECTOR - 1)) {
            run.all = WIDEN(VECTOR, *(__global const UnalignedElements*)(plane + windows[0].offset));
            EACH(e, VECTOR) run.each[e] = IS_READ(e) ? run.each[e] : 0;
        } else {
            EACH(e, VECTOR) run.each[e] = IS_READ(e) ? WIDEN(1, plane[windows[e].offset]) : 0;
        }
        *(__global UnalignedVector*)(target + k * MICRO_N) = run.all;
    }
}

INLINE Input pack_b(__global Number* panels, const Input* b, int x, int size_x, int k, int size_k) {
    const Input block = block_of(b, x, size_x, k, size_k);
    for (int first = 0; first < block.size_x; first += MICRO_N) {
        UNROLL_BY(1) for (int within = 0; within < MICRO_N; within += VECTOR) {
            pack_run(panels + first * block.size_k + within, b, x + first + within, k, block.size_k);
        }
    }
    return block;
}
