// The main loop of `qmma`, for nvidia/quantized.cl. No weight is rounded: the tensor cores multiply a group's integer
// values, and the FMA units apply its scale to that sum, and its min to the sum of its activations.

#include "nvidia/ptx/mma.h"

#define IN_BOTH_HALVES(bits) ((bits) * 0x10001u)

// Two codes, by their `selector` for `permute_bytes`, become a pair of 16-bit values. Each code is put in the mantissa
// of the power of two whose last bit is worth 1, and that power is then subtracted, with the zero point.
#if A_IS_BF16
#define ONES IN_BOTH_HALVES(0x3F80)

// Where there is a min, it takes away the power at no cost for each weight. That loses 3 of the sum's 24 bits.
#define VALUE_BIAS (HAS_MIN && ZERO_POINT == 0 ? 128.0f : 0.0f)

INLINE uint value_pair(uint codes, uint selector) {
    uint pair = permute_bytes(0x43, codes, selector), offset = IN_BOTH_HALVES(0xC300 + ZERO_POINT);
    if (VALUE_BIAS > 0) return pair;
    // The mantissa has only seven bits. The eighth bit of a code chooses between -128 and -256 as the offset.
    if (ZERO_POINT == 128) {
        offset = pair & IN_BOTH_HALVES(0x80) ^ IN_BOTH_HALVES(0xC380);
        pair &= ~IN_BOTH_HALVES(0x80);
    }
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(ONES), "r"(offset));
    return pair;
}
#else
#define ONES IN_BOTH_HALVES(0x3C00)
#define VALUE_BIAS 0.0f

INLINE uint value_pair(uint codes, uint selector) {
    uint pair = permute_bytes(0x64, codes, selector);
    asm("sub.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(IN_BOTH_HALVES(0x6400 + ZERO_POINT)));
    return pair;
}
#endif

#if HAS_TABLE
// One byte, from bit `lowest` up, of each of four 16-bit values of the table. The compiler folds this to a constant.
INLINE uint table_bytes(uint first, uint lowest) {
    uint bytes = 0;
    EACH(e, 4) {
        const uint bits = as_uint((float)TABLE_AT(uint, first + e) - ZERO_POINT);
        const uint as_f16 = bits == 0 ? 0 : bits >> 16 & 0x8000 | ((bits & 0x7FFFFFFF) >> 13) - (112 << 10);
        bytes |= ((A_IS_BF16 ? bits >> 16 : as_f16) >> lowest & 255) << 8 * e;
    }
    return bytes;
}

// Pair p of a quarter's first or `second` half. Its nibbles are selectors as they are stored, so both halves share the
// look-ups: one for the values' low bytes, and one for their high bytes.
INLINE uint table_pair(uint nibbles, uint p, uint second) {
    const uint within = (nibbles & 0x77777777) >> 16 * p, which = (0x32103210 | nibbles >> 1 & 0x44444444) >> 16 * p;
#define EIGHT(first, lowest) permute_bytes(table_bytes(first, lowest), table_bytes(first + 4, lowest), within)
#define SIXTEEN(lowest) permute_bytes(EIGHT(0, lowest), EIGHT(8, lowest), which)
    return permute_bytes(SIXTEEN(0), SIXTEEN(8), 0x6240 + 0x1111 * second);
}
#endif

// The instruction's A for the first or `second` half of a block, from a lane's two rows.
INLINE uint4 values(const Quarter rows[2], uint second) {
#if HAS_TABLE
    return LITERAL(uint4)(table_pair(rows[0].low, 0, second), table_pair(rows[1].low, 0, second),
                          table_pair(rows[0].low, 1, second), table_pair(rows[1].low, 1, second));
#else
    const uint upper = codes_of(&rows[0], lane() % 4, second), lower = codes_of(&rows[1], lane() % 4, second);
    return LITERAL(uint4)(value_pair(upper, 0x0504), value_pair(lower, 0x0504), value_pair(upper, 0x0706),
                          value_pair(lower, 0x0706));
#endif
}

// Adds the product of one group of a block to `sum`, in one instruction or two.
INLINE float4 add_group(const uint4 a[2], uint4 b, int group, float4 sum) {
    const float4 first = mma(a[group], group == 0 ? LOWER(b) : UPPER(b), sum);
    return GROUP == BLOCK ? mma(a[1], UPPER(b), first) : first;
}

// Column c of the instruction is row c % TILE_M of A, in the block of this slot.
#define SLOT_OF(column) (SPREAD == 1 ? 0 : (column) / TILE_M)

// Multiplies SPREAD blocks, from the slice's block `index` on. Each sees zeros in the others' columns, so all add to
// one set of accumulators. Their scales are then applied together, and no two lanes decode the same one.
INLINE void multiply_blocks(Fragments* fragments, __local const char* stage, Place own, int index) {
    uint4 a[SPREAD][LANE_ROWS / 2][2];
    EACH(slot, SPREAD) EACH(r, LANE_ROWS / 2) EACH(second, 2) {
        const Quarter rows[2] = {read_quarter(stage, own, 2 * r, index + slot),
                                 read_quarter(stage, own, 2 * r + 1, index + slot)};
        a[slot][r][second] = values(rows, second);
    }
    Header headers[LANE_ROWS][2];
    EACH(r, LANE_ROWS) EACH(e, 2) headers[r][e] = read_header(stage, own, r, index, SLOT_OF(lane() % 4 * 2 + e));

    const uint4 ones[2] = {(uint4)(ONES), (uint4)(ONES)};
    const uint row = lane() % 8 % TILE_M, k = (own.block + SLOT_OF(lane() % 8)) * BLOCK + lane() / 8 * 8;
    EACH(j, COLUMNS / 8) {
        const uint offset = SPREAD > 1 ? activation_offset(row, k + index * BLOCK)
                                       : shifted(activation_offset(row, k), activation_offset(8 * j, index * BLOCK));
        const uint4 b = ldmatrix(stage + offset, false);
        EACH(group, BLOCK / GROUP) {
            const INDEXABLE(4) sums = {HAS_MIN ? add_group(ones, b, group, 0) : (float4)(0)};
            INDEXABLE(4) products[LANE_ROWS / 2];
            EACH(r, LANE_ROWS / 2) products[r].all = 0;
            EACH(slot, SPREAD) EACH(r, LANE_ROWS / 2) {
                const uint4 own_columns = SLOT_OF(lane() / 4) == slot ? b : (uint4)(0);
                products[r].all = add_group(a[slot][r], own_columns, group, products[r].all);
            }
            EACH(r, LANE_ROWS) EACH(e, 2) {
                const float2 scales = scale_and_min(headers[r][e], group);
                float* sum = &fragments->at[r][j].each[e];
                *sum = fma(products[r / 2].each[r % 2 * 2 + e], scales.x, *sum);
                const float offset = VALUE_BIAS > 0 ? fma(-VALUE_BIAS, scales.x, scales.y) : scales.y;
                if (HAS_MIN) *sum = fma(sums.each[e], offset, *sum);
            }
        }
    }
}

INLINE void start_pipeline(const Source* activations, const Source* weights, const Input* b, __local char* shared) {
    UNROLL_BY(1) for (int stage = 0; stage < STAGES - 1; stage++) {
        const int done = stage * BLOCK_K;
        if (done < b->size_k) copy_stage(shared + stage * STAGE_BYTES, activations, weights, b, done);
        cp_async_commit();
    }
}

// The stage that was multiplied last is refilled, after the barrier that shows all warps to be done with it.
INLINE void accumulate(Fragments* fragments, const Source* activations, const Source* weights, const Input* b,
                       Place own, __local char* shared) {
    uint reading = 0, filling = (STAGES - 1) * STAGE_BYTES;
    UNROLL_BY(1) for (int done = 0; done < b->size_k; done += BLOCK_K) {
        CP_ASYNC_WAIT(STAGES - 2);
        MATH_BARRIER();
        const int ahead = done + (STAGES - 1) * BLOCK_K;
        if (ahead < b->size_k) copy_stage(shared + filling, activations, weights, b, ahead);
        cp_async_commit();
        EACH(index, SLICE_BLOCKS / SPREAD) multiply_blocks(fragments, shared + reading, own, index * SPREAD);
        filling = reading;
        reading = reading == (STAGES - 1) * STAGE_BYTES ? 0 : reading + STAGE_BYTES;
    }
}
