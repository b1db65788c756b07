// Multiplies one slice's fragments into the sums in `split` precision, or plainly if the warp holds a number that
// cannot be split.

// Returns whether the word could be split.
INLINE bool split_word(Word word, Word* high, Word* low) {
    *high = high_half(word);
    *low = low_half(word);
    return can_split(word);
}

INLINE void multiply(Sums* sums, Fragments* fragments, __local const char* stage, int slice) {
    Fragments high, low;
    bool could = true;
    EACH(i, WARP_M / 8) EACH(e, 2) could &= split_word(fragments->a[i][e], &high.a[i][e], &low.a[i][e]);
    EACH(j, WARP_N / 8) EACH(e, 2) could &= split_word(fragments->b[j][e], &high.b[j][e], &low.b[j][e]);
    if (any_lane(!could)) {
        add_plainly(sums, stage, member_corner(), slice * SLICE, SLICE);
        return;
    }
    // The matrix units cut off what they add, so they get only short sums, with the small products first.
    EACH(i, WARP_M / 16) EACH(j, RUNS_N) {
        const float4 small = mma(A_OF(&high, i), B_OF(&low, j), mma(A_OF(&low, i), B_OF(&high, j), 0));
        set_block(sums, i, j, block_at(sums, i, j) + mma(A_OF(&high, i), B_OF(&high, j), small));
    }
}
