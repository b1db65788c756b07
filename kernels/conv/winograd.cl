// Winograd's F(4x4, 3x3). A tile of 4x4 outputs depends on a patch of 6x6 inputs. Patches and filters are transformed
// to 6x6 points, each point is one GEMM over the channels, and the results are transformed back.
//
// The points are 0, +-NEAR, +-FAR and infinity. Each transform works down the columns and then along the rows, and
// treats a pair of points as an even and an odd part.
//
// Between the transforms, a tensor is [point][group][row][column]. Rows are padded to a `pitch`, and what is in the
// padding reaches no output.
//
//   filters   rows are channels, and columns filters
//   patches   rows are channels, and columns tiles
//   results   rows are filters, and columns tiles

#include "common/activation.h"
#include "common/divide.h"

#define NEAR ((Real)NEAR_EIGHTHS / 8)
#define FAR ((Real)FAR_EIGHTHS / 8)
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

// Each of these transforms the values that start at `v` and are `step` apart, in place.
#define AT(i) v[(i) * step]

INLINE void filter_to_points(Number* v, int step) {
    const Number first = AT(0), middle = AT(1), last = AT(2);
    const Number near = first + NEAR2 * last, far = first + FAR2 * last;
    const Real near_scale = 1 / (2 * NEAR2 * (NEAR2 - FAR2)), far_scale = 1 / (2 * FAR2 * (FAR2 - NEAR2));
    AT(0) = first * (1 / (NEAR2 * FAR2));
    AT(1) = (near + NEAR * middle) * near_scale;
    AT(2) = (near - NEAR * middle) * near_scale;
    AT(3) = (far + FAR * middle) * far_scale;
    AT(4) = (far - FAR * middle) * far_scale;
    AT(5) = last;
}

INLINE void patch_to_points(Number* v, int step) {
    const Number near_even = AT(4) - FAR2 * AT(2), near_odd = AT(3) - FAR2 * AT(1);
    const Number far_even = AT(4) - NEAR2 * AT(2), far_odd = AT(3) - NEAR2 * AT(1);
    AT(0) = NEAR2 * FAR2 * AT(0) - (NEAR2 + FAR2) * AT(2) + AT(4);
    AT(5) = NEAR2 * FAR2 * AT(1) - (NEAR2 + FAR2) * AT(3) + AT(5);
    AT(1) = near_even + NEAR * near_odd;
    AT(2) = near_even - NEAR * near_odd;
    AT(3) = far_even + FAR * far_odd;
    AT(4) = far_even - FAR * far_odd;
}

INLINE void points_to_tile(Number* v, int step) {
    const Number near_even = AT(1) + AT(2), near_odd = AT(1) - AT(2);
    const Number far_even = AT(3) + AT(4), far_odd = AT(3) - AT(4);
    AT(0) += near_even + far_even;
    AT(1) = NEAR * near_odd + FAR * far_odd;
    AT(2) = NEAR2 * near_even + FAR2 * far_even;
    AT(3) = NEAR * NEAR2 * near_odd + FAR * FAR2 * far_odd + AT(5);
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
    Number v[36];
    if (id < w_count) {
        const Divisor columns = divisor(filters), rows = divisor(group_channels);
        const uint channel = quotient(id, columns), filter = id - channel * columns.value;
        const uint group = quotient(channel, rows), within = channel - group * rows.value;
        __global const Number* taps = w + w_offset + ((group * columns.value + filter) * rows.value + within) * 9;
        EACH(i, 3) EACH(j, 3) v[6 * i + j] = taps[3 * i + j];
        EACH(j, 3) filter_to_points(v + j, 6);
        EACH(i, 6) filter_to_points(v + 6 * i, 1);
        __global Number* target = scratch + w_start + (long)channel * w_pitch + filter;
        EACH(point, 36) target[point * ((long)channels * w_pitch)] = v[point];
        return;
    }
    const TileIndex tile = TILE_INDEX(id - w_count);
    if (tile.channel >= channels) return;
    const int top = tile.row - pad_top, left = tile.column - pad_left;
    __global const Number* plane = x + x_offset + (tile.image * channels + tile.channel) * height * width;
    EACH(i, 6) EACH(j, 6) {
        const bool inside = (uint)(top + i) < (uint)height & (uint)(left + j) < (uint)width;
        v[6 * i + j] = inside ? (plane + (long)(top + i) * width + left)[j] : 0;
    }
    EACH(j, 6) patch_to_points(v + j, 6);
    EACH(i, 6) patch_to_points(v + 6 * i, 1);
    __global Number* target = scratch + start + (long)tile.channel * pitch + tile.number;
    EACH(point, 36) target[point * ((long)channels * pitch)] = v[point];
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
    Number v[36];
    EACH(point, 36) v[point] = source[point * point_stride];
    EACH(j, 6) points_to_tile(v + j, 6);
    EACH(i, 4) points_to_tile(v + 6 * i, 1);

    typedef NUMBERS(Y_WIDTH) Results;
    const Results own_bias = BIAS_GIVEN ? bias[bias_offset + tile.channel] : 0;
    const uint corner = ((tile.image * channels + tile.channel) * height + tile.row) * width + tile.column;
    EACH(i, 4) EACH(j, 4 / Y_WIDTH) {
        if (tile.row + i >= height || tile.column + j * Y_WIDTH >= width) continue;
        const uint place = corner + i * width + j * Y_WIDTH;
        INDEXABLE(Y_WIDTH) results;
        EACH(e, Y_WIDTH) results.each[e] = v[6 * i + j * Y_WIDTH + e];
        const Results own_residual =
            RESIDUAL_GIVEN ? *(__global const Results*)(residual + residual_offset + place) : (Results)(0);
        *(__global Results*)(y + y_offset + place) = ACTIVATION(Y_WIDTH)(results.all, own_bias, own_residual);
    }
}
