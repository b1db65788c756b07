// An emulated GEMM scales each line by a power of two, and rounds it to fixed point. This is the survey of the inputs,
// which finds each line's scale, and how many bits the rounding must keep.
//
// The scale brings a line's 2-norm to between R / 2 and R units in the last place. Then rounding moves an element of a
// line a by at most |a| / R. There are two bounds on what that adds to an element of C, as a share of S = sum |a * b|:
//
//   span / R                 where the span is |a| over the least element of a that is not 0
//   sqrt(k) |a| |b| / S / R  by the Cauchy-Schwarz inequality
//
// The first holds for any pattern of zeros. The second ignores the few tiny elements that any large random input has,
// but needs a lower bound on S. That comes from counting the elements of each line that fall short of a few levels. If
// p elements of a are below the level s, and q of b below t, then at least k - p - q products reach s * t, wherever
// those elements lie.
//
// The worst span and the worst counts of each input gather in the plan's counters. They are maxima of integers, so they
// do not depend on the order of the work-groups.
//
// The including file defines LEVELS, DEPTH(level), which is how many halvings a level lies below its line's root mean
// square, and MAX_NORM. A line whose norm is above that or below its inverse, or is NaN, gets an infinite span. It also
// defines HAS_EXTREME(least, squares), which tells from a few elements whether they count among the `extremes`.

#include "emulation/lines.h"

#define LEVEL(level) ((level) < LEVELS ? as_float((127 - DEPTH(level)) << 23) : 0.0f)

// The survey of one line or of a whole input. The span is a float, whose bits have the same order.
typedef struct {
    uint below[LEVELS], span;
    // About how many elements are extreme, if they are few.
    uint extremes;
} Survey;

#define SURVEY_WORDS (LEVELS + 2)

// What a thread has found in its slice.
typedef struct {
    uint reaching[LEVELS];
    float span;
    uint extremes;
} Tally;

// By line, and then by slice.
typedef struct {
    Real squares[THREADS];
    Tally tallies[THREADS];
} Shared;

// The first work-groups take A's lines, one batch entry after another, and the rest B's. Each input has so many
// work-groups for an entry, and so many bits in the number of a slice.
#define SURVEY_PARAMETERS uint a_groups, int a_slice_bits, uint b_groups, int b_slice_bits, __global Survey* surveys
#define OF_INPUT(field) (is_b ? b_##field : a_##field)

// Declares `is_b`, `entry` and `place`.
#define FIND_LINE \
    const bool is_b = get_group_id(0) >= batch * a_groups; \
    const uint group = get_group_id(0) - is_b * batch * a_groups; \
    const long entry = group / OF_INPUT(groups); \
    const Place place = place_in(is_b ? B_ALONG_K : A_ALONG_K, group % OF_INPUT(groups), OF_INPUT(slice_bits))

// The chunks of a thread whose loads are in flight together.
#define IN_FLIGHT (int)(16 / sizeof(Real))

// A pass over a line takes rounds, in each of which a thread loads IN_FLIGHT chunks. Those past the end are zeros.
#define ROUND_K(place) (IN_FLIGHT * (place).slices * CHUNK_K)
#define K_OF_CHUNK(place, round, i) ((round) + ((i) * (place).slices + (place).slice) * CHUNK_K)

// The second pass goes backwards, since the cache still holds the end of the first.
#define EACH_ROUND(round, place, k) UNROLL_BY(1) for (int round = 0; round < (k); round += ROUND_K(place))
#define EACH_ROUND_AGAIN(round, place, k) \
    UNROLL_BY(1) for (int round = ((k) - 1) & -ROUND_K(place); round >= 0; round -= ROUND_K(place))

INLINE void load_round(Chunk chunks[IN_FLIGHT], const Matrix* matrix, Place place, int round) {
    EACH(i, IN_FLIGHT) chunks[i] = load_chunk(matrix, place.x, K_OF_CHUNK(place, round, i));
}

// The first pass over a line. Returns the inverse of its norm, or 0 if it is all zeros or out of range.
INLINE Real measure(Tally* tally, const Matrix* matrix, Place place, __local Shared* shared) {
    const Real most = MAX_NORM * MAX_NORM;
    Real squares = 0, least = INFINITY;
    EACH(level, LEVELS) tally->reaching[level] = 0;
    tally->extremes = 0;
    EACH_ROUND(round, place, matrix->input.size_k) {
        Chunk chunks[IN_FLIGHT];
        load_round(chunks, matrix, place, round);
        Real own_squares = 0, own_least = INFINITY;
        EACH(i, IN_FLIGHT) EACH(e, CHUNK) {
            const Real value = chunks[i].reals[e];
            own_squares = fma(value, value, own_squares);
            if (value != 0) own_least = fmin(own_least, fabs(value));
        }
        squares += own_squares, least = fmin(least, own_least);
        tally->extremes += HAS_EXTREME(own_least, own_squares);
    }
    __local Real* of_line = shared->squares + place.line * place.slices;
    of_line[place.slice] = squares;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (place.slice == 0) {
        UNROLL_BY(8) for (int slice = 1; slice < place.slices; slice++) squares += of_line[slice];
        of_line[0] = squares;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    squares = of_line[0];
    const bool is_in_range = squares >= 1 / most && squares <= most, is_zero = squares == 0 && least == INFINITY;
    tally->span = is_in_range ? (float)(sqrt(squares) / least) : is_zero ? 0 : INFINITY;
    return is_in_range ? rsqrt(squares) : 0;
}

INLINE void count(Tally* tally, const Chunk* chunk, Real inverse_rms) {
    EACH(e, CHUNK) {
        const float size = fabs((float)(chunk->reals[e] * inverse_rms));
        EACH(level, LEVELS) tally->reaching[level] += size >= LEVEL(level);
    }
}

// Returns word number `place.slice` of the line's Survey, if there is such a word. A line of zeros has only zeros.
INLINE uint word_of_survey(const Tally* tally, Place place, int reals, __local Shared* shared) {
    __local Tally* of_line = shared->tallies + place.line * place.slices;
    of_line[place.slice] = *tally;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint sum = 0, span = 0;
    if (place.slice < SURVEY_WORDS) UNROLL_BY(8) for (int slice = 0; slice < place.slices; slice++) {
        __local const uint* words = (__local const uint*)&of_line[slice];
        sum += words[place.slice], span = max(span, words[LEVELS]);
    }
    return span == 0 ? 0 : place.slice < LEVELS ? reals - sum : place.slice == LEVELS ? span : sum;
}

INLINE void report(__global Survey* survey, Place place, uint word) {
    volatile __global uint* target = (volatile __global uint*)survey + place.slice;
    // A maximum only grows. So even an old value of it spares most lines their atomic operation.
    if (word != 0 && place.slice <= LEVELS && word > *target) atomic_max(target, word);
    if (word != 0 && place.slice > LEVELS) atomic_add(target, word);
}

// The least R at which rounding both inputs adds at most `share` of S to any element of C. It may be infinite.
INLINE float range_needed(__global const Survey surveys[2], int reals, float share) {
    // S is at least this times the root mean squares of both lines.
    float products = 0;
    EACH(s, LEVELS) EACH(t, LEVELS) {
        const int reaching = max(reals - (int)surveys[0].below[s] - (int)surveys[1].below[t], 0);
        products += reaching * (LEVEL(s) - LEVEL(s + 1)) * (LEVEL(t) - LEVEL(t + 1));
    }
    const float dense = products > 0 ? sqrt((float)reals) * reals / products : INFINITY;
    return (fmin(dense, as_float(surveys[0].span)) + fmin(dense, as_float(surveys[1].span))) / share;
}

// A plan must leave its counters at zero. Every thread of the work-group calls this once it has read them.
INLINE void clear_surveys(__global Survey surveys[2]) {
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) < 2 * SURVEY_WORDS) ((__global uint*)surveys)[get_local_id(0)] = 0;
}

// The power of two that scales a line, for an R of `range`, and the inverse of that.
#if DOUBLE
#define SCALE(range, inverse_norm) as_double(as_ulong((range) * (inverse_norm)) & (ulong)0x7FF << 52)
#define INVERSE(scale) as_double(((ulong)0x7FE << 52) - as_ulong(scale))
#else
#define SCALE(range, inverse_norm) as_float(as_uint((range) * (inverse_norm)) & 0xFFu << 23)
#define INVERSE(scale) as_float((0xFEu << 23) - as_uint(scale))
#endif
