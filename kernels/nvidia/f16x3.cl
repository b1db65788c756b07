// The kernels before the GEMM of the `f16x3` family, which multiplies floats as three products of f16 parts.
//
// `split` scales each row of A and column of B by a power of two, and cuts each element into a high part, the nearest
// f16, and a low part, the f16 nearest to the rest. That keeps 23 bits, as 3xTF32 does, but none below 2^-24. So it is
// also a rounding to fixed point, and the same pass surveys the inputs. `decide` then lets one of three GEMMs run.

// An extreme number is one that 3xTF32 cannot split.
#define HAS_EXTREME(least, squares) !((least) >= LEAST_TF32X3 && (squares) <= LARGEST_TF32X3 * LARGEST_TF32X3)

#include "emulation/survey.h"

// A line's norm is scaled to at most SCALED_NORM. The unit in the last place is the least subnormal f16.
#define RANGE (SCALED_NORM * 0x1p24f)

// The share of S that the lost bits may cost. The tensor cores leave more than that of the k roundings in the bound.
#define ALLOWANCE(k) (sqrt((float)(k)) * 0x1p-24f)

// An extreme number slows 3xTF32 for a whole stage of a tile. With one in this many, the FMA units are faster.
#define ELEMENTS_PER_EXTREME 65536

INLINE void store_parts(__global ushort* high, __global ushort* low, const Chunk* chunk, float scale) {
    uint highs[CHUNK / 2], lows[CHUNK / 2];
    EACH(pair, CHUNK / 2) {
        const float2 values = LITERAL(float2)(chunk->reals[2 * pair], chunk->reals[2 * pair + 1]) * scale;
        const ushort2 nearest = NARROW(f16, 2, values);
        highs[pair] = as_uint(nearest), lows[pair] = as_uint(NARROW(f16, 2, values - WIDEN(f16, 2, nearest)));
    }
    *(__global uint4*)high = LITERAL(uint4)(highs[0], highs[1], highs[2], highs[3]);
    *(__global uint4*)low = LITERAL(uint4)(lows[0], lows[1], lows[2], lows[3]);
}

// A line has `pitch` high parts and then as many low ones. Returns this thread's word of the line's survey.
INLINE uint split_line(const Matrix* matrix, Place place, __global ushort* parts, long pitch, __global float* units,
                       __local Shared* shared) {
    const int k = matrix->input.size_k;
    const bool is_inside = place.x < matrix->input.size_x;
    Tally tally;
    const float inverse_norm = measure(&tally, matrix, place, shared);
    const float scale = SCALE(SCALED_NORM, inverse_norm), inverse_rms = inverse_norm * sqrt((float)k);
    __global ushort* own = parts + place.x * 2 * pitch;
    EACH_ROUND_AGAIN(round, place, k) {
        Chunk chunks[IN_FLIGHT];
        load_round(chunks, matrix, place, round);
        EACH(i, IN_FLIGHT) {
            const int first_k = K_OF_CHUNK(place, round, i);
            if (!is_inside || first_k >= k) continue;
            count(&tally, &chunks[i], inverse_rms);
            store_parts(own + first_k, own + pitch + first_k, &chunks[i], scale);
        }
    }
    if (is_inside && place.slice == 0) units[place.x] = INVERSE(scale);
    return word_of_survey(&tally, place, k, shared);
}

// An input's parts start at byte `parts_at` of scratch. The inverses of its scales start at `units_at`, and those of
// its batch entries are `units_pitch` apart.
#define COPY_PARAMETERS(name) long name##_parts_at, long name##_units_at, long name##_units_pitch
#define SPLIT_LINE(name, x) \
    split_line(&matrix_##name, place, (__global ushort*)(scratch + name##_parts_at) + entry * x * 2 * pitch, pitch, \
               (__global float*)(scratch + name##_units_at) + entry * name##_units_pitch, shared)

// If B is kept split, `kept` has a column for each of its lines: the inverse of its scale, and then its survey.
#if B_KEPT
#define KEPT_PARAMETERS , __global const float* kept, long kept_offset
#else
#define KEPT_PARAMETERS
#endif

KERNEL_OF(THREADS)
void split(GEMM_PARAMETERS, uint batch, __global char* scratch, COPY_PARAMETERS(a), COPY_PARAMETERS(b), long pitch,
           SURVEY_PARAMETERS KEPT_PARAMETERS) {
    LOCAL_ARRAY(Shared, shared, 1, 4);
    FIND_LINE;
    const Matrix matrix_a = MATRIX(A, entry), matrix_b = MATRIX(B, entry);
    if (!is_b) report(&surveys[0], place, SPLIT_LINE(a, m));
#if B_KEPT
    else if (place.x < n && place.slice < SURVEY_WORDS) {
        const float word = kept[kept_offset + (1 + place.slice) * (long)n + place.x];
        report(&surveys[1], place, place.slice == LEVELS ? as_uint(word) : (uint)word);
    }
#else
    else report(&surveys[1], place, SPLIT_LINE(b, n));
#endif
}

// Writes the batch entries that run: of the GEMM of the parts, of 3xTF32, and of the plain one.
KERNEL_OF(FEWEST_SLICES)
void decide(int m, int n, int k, uint batch, __global char* scratch, long verdict_at, __global Survey* surveys) {
    const float elements = ((float)m + n) * k * batch, extremes = (float)surveys[0].extremes + surveys[1].extremes;
    const bool fits = range_needed(surveys, k, ALLOWANCE(max(k, 1))) <= RANGE;
    const int chosen = fits ? 0 : extremes * ELEMENTS_PER_EXTREME <= elements ? 1 : 2, own = get_local_id(0);
    clear_surveys(surveys);
    if (own < 3) ((__global int*)(scratch + verdict_at))[own] = own == chosen ? batch : 0;
}
