// Winograd's F(4x4, 3x3) and F(4x4, 5x5). A tile of 4x4 outputs depends on a patch of SIDE x SIDE inputs. Patches and
// filters are transformed to as many points, each point is one GEMM over the channels, and the results are transformed
// back.
//
// Along an axis, the points are 0, then two or three pairs +-p, and then infinity. Each transform works down the
// columns and then along the rows, and treats a pair of points as an even and an odd part. All loops are unrolled, so
// whatever depends only on the points is a constant.
//
// Between the transforms, a tensor is [point][group][row][column]. Rows are padded to a `pitch`, and what is in the
// padding reaches no output.
//
//   filters   rows are channels, and columns filters
//   patches   rows are channels, and columns tiles
//   results   rows are filters, and columns tiles

#include "common/activation.h"
#include "common/divide.h"

#define SIDE (FILTER_SIDE + 3)
#define POINTS (SIDE * SIDE)
#define EACH_PAIR(pair) EACH(pair, SIDE / 2 - 1)
#define NO_PAIR (-1)

// A power of a pair's positive point. PAIR_EIGHTHS has a byte for each pair, since a constant array crashes llvmpipe.
INLINE Real point_power(int pair, int exponent) {
    Real power = 1;
    EACH(i, SIDE) if (i < exponent) power *= (Real)((PAIR_EIGHTHS >> (8 * pair)) & 0xFF) / 8;
    return power;
}

// The product of x^2 - p^2 over the pairs that are not `skipped`. `square` is x^2.
INLINE Real distances(Real square, int skipped) {
    Real product = 1;
    EACH_PAIR(pair) if (pair != skipped) product *= square - point_power(pair, 2);
    return product;
}

// The same product as a polynomial in x, with patch[first + i] in place of each x^i. It takes one factor at a time.
INLINE Number differences(const Number* patch, int first, int skipped) {
    Number v[SIDE];
    EACH(i, SIDE) v[i] = patch[i];
    EACH_PAIR(pair) EACH(i, SIDE - 2) if (pair != skipped) v[i] = v[i + 2] - point_power(pair, 2) * v[i];
    return v[first];
}

// Each of these transforms the values that start at `v` and are `step` apart, in place.
#define AT(i) v[(i) * step]

// Evaluates the filter as a polynomial at each point, and divides by that point's distances from the others.
INLINE void filter_to_points(Number* v, int step) {
    Number taps[FILTER_SIDE];
    EACH(i, FILTER_SIDE) taps[i] = AT(i);
    AT(0) = taps[0] * (1 / distances(0, NO_PAIR));
    EACH_PAIR(pair) {
        const Real p = point_power(pair, 1), scale = 1 / (2 * p * p * distances(p * p, pair));
        Number even = taps[0], odd = taps[1];
        EACH(i, FILTER_SIDE / 2) even += point_power(pair, 2 * i + 2) * taps[2 * i + 2];
        EACH(i, FILTER_SIDE / 2 - 1) odd += point_power(pair, 2 * i + 2) * taps[2 * i + 3];
        AT(2 * pair + 1) = (even + p * odd) * scale;
        AT(2 * pair + 2) = (even - p * odd) * scale;
    }
    AT(SIDE - 1) = taps[FILTER_SIDE - 1];
}

// For each point, weights the patch by the coefficients of the polynomial whose roots are the other finite points.
INLINE void patch_to_points(Number* v, int step) {
    Number patch[SIDE];
    EACH(i, SIDE) patch[i] = AT(i);
    AT(0) = differences(patch, 0, NO_PAIR);
    EACH_PAIR(pair) {
        const Number even = differences(patch, 2, pair), odd = differences(patch, 1, pair);
        AT(2 * pair + 1) = even + point_power(pair, 1) * odd;
        AT(2 * pair + 2) = even - point_power(pair, 1) * odd;
    }
    AT(SIDE - 1) = differences(patch, 1, NO_PAIR);
}

// Output i weights each finite point by its power i. Infinity counts only in the last output.
INLINE void points_to_tile(Number* v, int step) {
    Number tile[4] = {AT(0), 0, 0, AT(SIDE - 1)};
    EACH_PAIR(pair) {
        const Number even = AT(2 * pair + 1) + AT(2 * pair + 2), odd = AT(2 * pair + 1) - AT(2 * pair + 2);
        EACH(i, 4) tile[i] += point_power(pair, i) * (i % 2 ? odd : even);
    }
    EACH(i, 4) AT(i) = tile[i];
}

// Tiles count images, then rows and then columns. A work-item has one tile of one channel, and its neighbours the next.
#define TILE_PARAMETERS \
    __global Number* restrict scratch, long start, long all_tiles, long image_tiles, long row_tiles, uint pitch, \
    uint channels, int height, int width

typedef struct {
    uint channel, number, image;
    int row, column;
} TileIndex;

INLINE TileIndex tile_index(uint id, Divisor all, Divisor per_image, Divisor per_row) {
    const uint channel = quotient(id, all), number = id - channel * all.value;
    const uint image = quotient(number, per_image), within = number - image * per_image.value;
    const uint down = quotient(within, per_row);
    const TileIndex tile = {channel, number, image, 4 * down, 4 * (within - down * per_row.value)};
    return tile;
}

#define TILE_INDEX(id) tile_index(id, divisor(all_tiles), divisor(image_tiles), divisor(row_tiles))

// The input transform. The first work-items transform the filters, unless they are kept, and the rest the patches.
__kernel void to_points(TILE_PARAMETERS, __global const Number* restrict x, long x_offset, int pad_top, int pad_left,
                        __global const Number* restrict w, long w_offset, long w_start, uint w_count, uint w_pitch,
                        long filters, long group_channels) {
    const uint id = get_global_id(0);
    Number v[POINTS];
    if (id < w_count) {
        const Divisor columns = divisor(filters), rows = divisor(group_channels);
        const uint channel = quotient(id, columns), filter = id - channel * columns.value;
        const uint group = quotient(channel, rows), within = channel - group * rows.value;
        __global const Number* taps =
            w + w_offset + ((group * columns.value + filter) * rows.value + within) * (FILTER_SIDE * FILTER_SIDE);
        EACH(i, FILTER_SIDE) EACH(j, FILTER_SIDE) v[SIDE * i + j] = taps[FILTER_SIDE * i + j];
        EACH(j, FILTER_SIDE) filter_to_points(v + j, SIDE);
        EACH(i, SIDE) filter_to_points(v + SIDE * i, 1);
        __global Number* target = scratch + w_start + (long)channel * w_pitch + filter;
        EACH(point, POINTS) target[point * ((long)channels * w_pitch)] = v[point];
        return;
    }
    const TileIndex tile = TILE_INDEX(id - w_count);
    if (tile.channel >= channels) return;
    const int top = tile.row - pad_top, left = tile.column - pad_left;
    __global const Number* plane = x + x_offset + (tile.image * channels + tile.channel) * height * width;
    EACH(i, SIDE) EACH(j, SIDE) {
        const bool inside = (uint)(top + i) < (uint)height & (uint)(left + j) < (uint)width;
        v[SIDE * i + j] = inside ? (plane + (long)(top + i) * width + left)[j] : 0;
    }
    EACH(j, SIDE) patch_to_points(v + j, SIDE);
    EACH(i, SIDE) patch_to_points(v + SIDE * i, 1);
    __global Number* target = scratch + start + (long)tile.channel * pitch + tile.number;
    EACH(point, POINTS) target[point * ((long)channels * pitch)] = v[point];
}

// The output transform, with the epilogue. Rows of the output divide into aligned vectors of Y_WIDTH.
// `channels` are now its own, and a group has `rows` for them.
__kernel void from_points(TILE_PARAMETERS, long filters, uint rows, long point_stride,
                          __global Number* restrict y, long y_offset,
                          __global const Number* restrict bias, long bias_offset,
                          __global const Number* restrict residual, long residual_offset) {
    const TileIndex tile = TILE_INDEX(get_global_id(0));
    if (tile.channel >= channels) return;
    const Divisor per_group = divisor(filters);
    const uint row = tile.channel + quotient(tile.channel, per_group) * (rows - per_group.value);
    __global const Number* source = scratch + start + (long)row * pitch + tile.number;
    Number v[POINTS];
    EACH(point, POINTS) v[point] = source[point * point_stride];
    EACH(j, SIDE) points_to_tile(v + j, SIDE);
    EACH(i, 4) points_to_tile(v + SIDE * i, 1);

    typedef NUMBERS(Y_WIDTH) Results;
    const Results own_bias = BIAS_GIVEN ? bias[bias_offset + tile.channel] : 0;
    const uint corner = ((tile.image * channels + tile.channel) * height + tile.row) * width + tile.column;
    EACH(i, 4) EACH(j, 4 / Y_WIDTH) {
        if (tile.row + i >= height || tile.column + j * Y_WIDTH >= width) continue;
        const uint place = corner + i * width + j * Y_WIDTH;
        INDEXABLE(Y_WIDTH) results;
        EACH(e, Y_WIDTH) results.each[e] = v[SIDE * i + j * Y_WIDTH + e];
        const Results own_residual =
            RESIDUAL_GIVEN ? *(__global const Results*)(residual + residual_offset + place) : (Results)(0);
        *(__global Results*)(y + y_offset + place) = ACTIVATION(Y_WIDTH)(results.all, own_bias, own_residual);
    }
}
