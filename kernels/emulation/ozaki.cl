// The Ozaki scheme II: a GEMM of doubles as int8 GEMMs, one for each of several coprime moduli (Ozaki, Uchino and
// Imamura, arXiv 2504.08009). These are the kernels around those GEMMs.
//
//   survey     finds the norm of each row of A and column of B, and how wide a range they need
//   decide     chooses the number of moduli, or the plain GEMM if there are too few
//   reduce     scales the inputs, rounds them to integers, and writes their residues
//   recombine  finds each integer of C from its residues by the Chinese remainder theorem, and runs the epilogue
//
// All between the two roundings is exact. So a complex GEMM can take three real ones by Karatsuba's method, and lose
// nothing. The last two kernels take one panel of C at a time. They use few operations on doubles, which most of the
// devices that gain from them run slowly.

#define LEVELS 8
#define DEPTH(level) ((level) + (level) * ((level) - 1) * ((level) - 2) / 10)
#define MAX_NORM 0x1p450
#define HAS_EXTREME(least, squares) false

#include "emulation/survey.h"
#include "emulation/moduli.h"

// The share of S that rounding the inputs may cost. It is within the k + 14 roundings that the bound leaves for it, and
// grows more slowly, so that the usual error is about that of a plain GEMM.
#define ALLOWANCE(reals) (7 * sqrt((float)(reals)) * 0x1p-53f)

// An integer of C is at most R squared, which is this share of the product of the moduli. The gap up to a half covers
// the errors of the norms, and of the quotient in `integers_at`.
#define FILL 0.47

// The GEMMs for each modulus: of the real parts, of the imaginary parts, and of their sums.
#define PLANES (REALS_PER_NUMBER == 2 ? 3 : 1)

// An integer of an input is cut into digits, whose products with residues add up exactly in a float.
#define DIGITS 7
#define DIGIT_BITS 13

// An integer of C is held in limbs, of which the last has up to 30 bits. Ordinary inputs need only a few.
#define LIMB_BITS 18
#define LIMB_MASK ((1 << LIMB_BITS) - 1)
#define MAX_LIMBS 10
#define FEW_LIMBS 6
#define FEW_MODULI 15

typedef struct {
    // The share of its weight in the product of the moduli, in units of one limb.
    uint share;
    // The integer that is 1 by this modulus, and 0 by all others.
    uint weight[MAX_LIMBS];
    float value, reciprocal;
    // The residue of the place value of each digit.
    float places[DIGITS];
} __attribute__((aligned(16))) Modulus;

typedef struct {
    // The batch entries of the int8 GEMM and of the plain one that run.
    int live_entries[2];
    int count;
    double range;
    uint product[MAX_LIMBS];
    Modulus moduli[MAX_MODULI];
} Verdict;

// This does not compile if the host leaves too little room.
typedef char VerdictFits[sizeof(Verdict) <= VERDICT_BYTES ? 1 : -1];

#define SCRATCH_PARAMETERS __global char* scratch, long verdict_at, long norms_at
#define VERDICT ((__global Verdict*)(scratch + verdict_at))

// The inverse norms of a batch entry's rows of A, and then of its columns of B.
#define NORMS(entry, is_b) ((__global double*)(scratch + norms_at) + (entry) * ((long)m + n) + ((is_b) ? m : 0))

KERNEL_OF(THREADS)
void survey(GEMM_PARAMETERS, uint batch, SCRATCH_PARAMETERS, SURVEY_PARAMETERS) {
    LOCAL_ARRAY(Shared, shared, 1, 8);
    FIND_LINE;
    const Matrix matrix_a = MATRIX(A, entry), matrix_b = MATRIX(B, entry), matrix = is_b ? matrix_b : matrix_a;
    const int reals = REALS_PER_NUMBER * k;
    Tally tally;
    const double inverse_norm = measure(&tally, &matrix, place, shared);
    const double inverse_rms = inverse_norm * sqrt((float)reals);
    EACH_ROUND_AGAIN(round, place, k) {
        Chunk chunks[IN_FLIGHT];
        load_round(chunks, &matrix, place, round);
        EACH(i, IN_FLIGHT) count(&tally, &chunks[i], inverse_rms);
    }
    report(&surveys[is_b], place, word_of_survey(&tally, place, reals, shared));
    if (place.slice == 0 && place.x < matrix.input.size_x) NORMS(entry, is_b)[place.x] = inverse_norm;
}

// ---- The decision

INLINE void multiply(uint number[MAX_LIMBS], int limbs, uint factor) {
    uint carry = 0;
    EACH(l, MAX_LIMBS) {
        carry += number[l] * factor;
        number[l] = l < limbs - 1 ? carry & LIMB_MASK : carry;
        carry = l < limbs - 1 ? carry >> LIMB_BITS : 0;
    }
}

// Describes modulus number `index` of `count`.
INLINE void describe(__global Verdict* verdict, int index, int count) {
    __global Modulus* modulus = &verdict->moduli[index];
    const int p = modulus_at(index), limbs = count <= FEW_MODULI ? FEW_LIMBS : MAX_LIMBS;
    modulus->value = p, modulus->reciprocal = 1.0 / p;
    int place = 1;
    EACH(d, DIGITS) {
        modulus->places[d] = place > p / 2 ? place - p : place;
        place = (place << DIGIT_BITS) % p;
    }

    uint others[MAX_LIMBS] = {1}, product[MAX_LIMBS];
    int residue = 1, inverse = 0;
    UNROLL_BY(1) for (int i = 0; i < count; i++) {
        const int factor = i == index ? 1 : modulus_at(i);
        multiply(others, limbs, factor);
        residue = residue * factor % p;
    }
    for (int multiple = 0; index < count && multiple != 1; inverse++) {
        multiple += multiple + residue >= p ? residue - p : residue;
    }
    EACH(l, MAX_LIMBS) product[l] = others[l];
    multiply(product, limbs, p);
    multiply(others, limbs, inverse);
    EACH(l, MAX_LIMBS) modulus->weight[l] = others[l];
    modulus->share = ((inverse << LIMB_BITS) + p / 2) / p;
    if (index == 0) EACH(l, MAX_LIMBS) verdict->product[l] = product[l];
}

// It takes the fewest moduli that keep the bound, up to `most`. A thread describes each.
KERNEL_OF(FEWEST_SLICES)
void decide(int k, uint batch, SCRATCH_PARAMETERS, __global Survey* surveys, int most) {
    const int reals = REALS_PER_NUMBER * max(k, 1), index = get_local_id(0);
    const double needed = range_needed(surveys, reals, ALLOWANCE(reals));
    clear_surveys(surveys);
    int count = 0;
    double square = FILL;
    do square *= modulus_at(count++);
    while (count < most && square < needed * needed);
    if (square < needed * needed) count = 0;

    __global Verdict* verdict = VERDICT;
    if (index < MAX_MODULI) describe(verdict, index, count);
    if (index > 0) return;
    verdict->live_entries[0] = count * PLANES * batch, verdict->live_entries[1] = count == 0 ? batch : 0;
    verdict->count = count, verdict->range = sqrt(square);
}

// ---- From doubles to residues

// The digits of the integer nearest to `value`. The fourth and the last are signed.
INLINE void cut(float digits[DIGITS], double value) {
    const double high = rint(value * 0x1p-52);
    const long halves[2] = {(long)rint(fma(high, -0x1p52, value)), (long)high};
    EACH(d, DIGITS) {
        const int bits = (int)(halves[d / 4] >> d % 4 * DIGIT_BITS);
        digits[d] = d == 3 || d == DIGITS - 1 ? bits : bits & ((1 << DIGIT_BITS) - 1);
    }
}

// Adding this to a float rounds it to an integer, which the low bits of the sum then hold.
#define ROUNDER 0x1.8p23f

// The residue nearest to 0 of an integer below 2^23. It fits in a signed byte, or is 128 by the modulus 256.
INLINE float residue_of(float integer, float modulus, float reciprocal) {
    return fma(fma(integer, reciprocal, ROUNDER) - ROUNDER, -modulus, integer);
}

// The bytes of four residues that are `step` apart.
INLINE uint packed(const float* residues, int step) {
    uint word = 0;
    EACH(e, 4) word |= (as_uint(residues[e * step] + ROUNDER) & 255) << 8 * e;
    return word;
}

// Lines `first` to `first + count` of an input. Their residues start at byte `at` of scratch, by modulus, plane, batch
// entry, line and k.
#define PANEL_PARAMETERS(name) int name##_first, int name##_count, long name##_at

// A work-group takes one chunk of each of the fewest slices. The first work-groups take A's panel, and the rest
// B's. An input whose residues are there already has no lines.
KERNEL_OF(THREADS)
void reduce(GEMM_PARAMETERS, uint batch, SCRATCH_PARAMETERS, PANEL_PARAMETERS(a), PANEL_PARAMETERS(b), int pitch) {
    const uint across = (uint)(pitch - 1) / (FEWEST_SLICES * CHUNK_K) + 1, side = THREADS / FEWEST_SLICES;
    const uint a_groups = batch * across * ((a_count + side - 1) / side);
    const bool is_b = get_group_id(0) >= a_groups;
    const int first = OF_INPUT(first), lines = OF_INPUT(count);
    const uint group = get_group_id(0) - is_b * a_groups, down = (uint)(lines - 1) / side + 1;
    const uint patch = group % (down * across);
    const long entry = group / (down * across);
    const Matrix matrix_a = MATRIX(A, entry), matrix_b = MATRIX(B, entry), matrix = is_b ? matrix_b : matrix_a;
    const Place place = place_in(matrix.along_k, matrix.along_k ? patch / across : patch % down, FEWEST_SLICE_BITS);
    const int first_k = ((matrix.along_k ? patch % across : patch / down) * FEWEST_SLICES + place.slice) * CHUNK_K;
    __global const Verdict* verdict = VERDICT;
    const int count = verdict->count;
    if (count == 0 || place.x >= lines || first_k >= pitch) return;

    const Chunk chunk = load_chunk(&matrix, first + place.x, first_k);
    const double scale = SCALE(verdict->range, NORMS(entry, is_b)[first + place.x]);
    float digits[CHUNK][DIGITS];
    EACH(e, CHUNK) cut(digits[e], chunk.reals[e] * scale);

    const long plane = (long)batch * lines * pitch;
    __global char* target = scratch + OF_INPUT(at) + (entry * lines + place.x) * pitch + first_k;
    UNROLL_BY(1) for (int i = 0; i < count; i++, target += PLANES * plane) {
        __global const Modulus* modulus = &verdict->moduli[i];
        const float p = modulus->value, reciprocal = modulus->reciprocal;
        float residues[CHUNK];
        EACH(e, CHUNK) {
            float sum = digits[e][0];
            EACH(d, DIGITS - 1) sum = fma(digits[e][d + 1], modulus->places[d + 1], sum);
            residues[e] = residue_of(sum, p, reciprocal);
        }
#if COMPLEX
        float sums[CHUNK_K];
        EACH(e, CHUNK_K) sums[e] = residue_of(residues[2 * e] + residues[2 * e + 1], p, reciprocal);
        EACH(part, 2) *(__global uint*)(target + part * plane) = packed(residues + part, 2);
        *(__global uint*)(target + 2 * plane) = packed(sums, 1);
#else
        *(__global uint2*)target = LITERAL(uint2)(packed(residues, 1), packed(residues + 4, 1));
#endif
    }
}

// ---- From residues to doubles. A thread takes four neighbours in a row of C, whose residues are the bytes of a word.

// The moduli whose loads are in flight together.
#define AT_ONCE 2

// The residue of one part of element `e`, from the word of each plane.
INLINE uint residue_at(const uint words[PLANES], int e, int part, uint p) {
#define BYTE(plane) (words[(plane) % PLANES] >> 8 * e & 255)
    if (PLANES == 1) return BYTE(0);
    uint residue = part == 0 ? BYTE(0) + p - BYTE(1) : BYTE(2) + 2 * p - BYTE(0) - BYTE(1);
    EACH(subtraction, 2) residue = min(residue, residue - p);
    return residue;
}

// Each integer is the sum of its residues times their weights, less the nearest multiple of the product of the moduli.
// `limbs` is a constant.
INLINE void integers_at(double integers[4], __global const uint* residues, long plane, int part,
                        __global const Verdict* verdict, int limbs) {
    const int count = verdict->count;
    uint sums[4][MAX_LIMBS] = {{0}}, shares[4] = {0};
    UNROLL_BY(1) for (int first = 0; first < count; first += AT_ONCE) {
        uint words[AT_ONCE][PLANES];
        EACH(i, AT_ONCE) EACH(j, PLANES) {
            words[i][j] = first + i < count ? residues[((first + i) * PLANES + j) * plane] : 0;
        }
        EACH(i, AT_ONCE) {
            __global const Modulus* modulus = &verdict->moduli[min(first + i, MAX_MODULI - 1)];
            EACH(e, 4) {
                const uint residue = residue_at(words[i], e, part, (uint)modulus->value);
                EACH(l, MAX_LIMBS) if (l < limbs) sums[e][l] += residue * modulus->weight[l];
                shares[e] += residue * modulus->share;
            }
        }
    }
    EACH(e, 4) {
        const uint quotient = (shares[e] + (1 << (LIMB_BITS - 1))) >> LIMB_BITS;
        int digits[MAX_LIMBS], carry = 0;
        EACH(l, MAX_LIMBS) if (l < limbs) {
            const int digit = (int)(sums[e][l] - quotient * verdict->product[l] + carry);
            digits[l] = l < limbs - 1 ? digit & LIMB_MASK : digit, carry = digit >> LIMB_BITS;
        }
        // An integer that a double can hold comes out exactly, and any other within one unit in the last place.
        double integer = 0;
        EACH(l, MAX_LIMBS) if (l < limbs) integer = integer * (1 << LIMB_BITS) + digits[limbs - 1 - l];
        integers[e] = integer;
    }
}

// The panel's residues start at byte `residues_at` of scratch, and their rows have `pitch` words.
KERNEL_OF(THREADS)
void recombine(GEMM_PARAMETERS, uint batch, SCRATCH_PARAMETERS, int top, int rows, int left, int columns,
               long residues_at, uint pitch) {
    __global const Verdict* verdict = VERDICT;
    const uint index = get_global_id(0), plane = batch * rows * pitch;
    const int row = top + index / pitch % rows, first = left + index % pitch * 4;
    if (verdict->count == 0 || index >= plane || first >= left + columns) return;

    __global const uint* words = (__global const uint*)(scratch + residues_at) + index;
    double integers[REALS_PER_NUMBER][4];
    EACH(part, REALS_PER_NUMBER) {
        if (verdict->count <= FEW_MODULI) integers_at(integers[part], words, plane, part, verdict, FEW_LIMBS);
        else integers_at(integers[part], words, plane, part, verdict, MAX_LIMBS);
    }

    const long entry = index / pitch / rows;
    const Output output = OUTPUT_C(entry);
    const double row_unit = INVERSE(SCALE(verdict->range, NORMS(entry, false)[row]));
    EACH(v, 4 / C_WIDTH) {
        const int column = first + v * C_WIDTH;
        if (column >= left + columns) continue;
        union { NUMBERS(C_WIDTH) all; double each[C_WIDTH][REALS_PER_NUMBER]; } acc;
        EACH(e, C_WIDTH) {
            const double column_unit = INVERSE(SCALE(verdict->range, NORMS(entry, true)[column + e]));
            EACH(part, REALS_PER_NUMBER) acc.each[e][part] = integers[part][v * C_WIDTH + e] * row_unit * column_unit;
        }
        __global NUMBERS(C_WIDTH)* target =
            (__global NUMBERS(C_WIDTH)*)(output.origin + row * c_stride_m + column * c_stride_n);
        *target = EPILOGUE(C_WIDTH, ELEMENTS, &output, row, column, *target, acc.all);
    }
}
