// Direct convolution, for depthwise layers and others whose groups are too small for a GEMM. A work-item has
// ROWS x COLUMNS outputs in one layer of each of FILTERS filters. It reads the patch that they depend on once for each
// channel, and each layer of a filter's depth. The filter's size, stride and dilation are constants, so the work on a
// patch is unrolled, and pixels that no tap touches are never read.
//
// Work-items follow the memory order of y: NCHW, or NHWC if CHANNELS_LAST. Without HAS_DEPTH there is one layer.

#include "common/activation.h"
#include "common/divide.h"

typedef ELEMENTS(X_TYPE, 1) Element;

#define PATCH_H ((ROWS - 1) * STRIDE_H + (FILTER_H - 1) * DILATION_H + 1)
#define PATCH_W ((COLUMNS - 1) * STRIDE_W + (FILTER_W - 1) * DILATION_W + 1)
#define LAYER_TAPS (FILTER_H * FILTER_W)

#define TENSOR(Type, name) __global const Type* restrict name, long name##_offset

// In a tensor with this many channels: how far apart the pixels of one are, and where one starts in an image or filter.
#define PITCH(channels) (CHANNELS_LAST ? (channels) : 1)
INLINE uint channel_start(uint image, uint channel, uint channels, uint pixels) {
    return CHANNELS_LAST ? image * pixels * channels + channel : (image * channels + channel) * pixels;
}

// `filters` and `channels` are those of a group. Each of the `_blocks` counts the work-items along an axis.
__kernel void convolve(TENSOR(Element, x), TENSOR(Element, w), TENSOR(BIAS_Element, bias),
                       TENSOR(RESIDUAL_Element, residual), __global Element* restrict y, long y_offset,
                       long column_blocks, long row_blocks, long y_depth, long filter_blocks, long groups, int batch,
                       int filters, int channels, int depth, int height, int width, int y_height, int y_width,
                       int pad_front, int pad_top, int pad_left) {
    uint image = get_global_id(0);
#define NEXT_INDEX(count) take_digit(&image, divisor(count))
#if CHANNELS_LAST
    const int filter = FILTERS * NEXT_INDEX(filter_blocks), group = NEXT_INDEX(groups);
#endif
    const int column = COLUMNS * NEXT_INDEX(column_blocks), row = ROWS * NEXT_INDEX(row_blocks);
    const int layer = HAS_DEPTH ? NEXT_INDEX(y_depth) : 0;
#if !CHANNELS_LAST
    const int filter = FILTERS * NEXT_INDEX(filter_blocks), group = NEXT_INDEX(groups);
#endif
    if (image >= batch) return;

    const int all_channels = (int)groups * channels, all_filters = (int)groups * filters;
    const int pixels = (HAS_DEPTH ? depth : 1) * height * width;
    const int top = row * STRIDE_H - pad_top, left = column * STRIDE_W - pad_left;
    Number acc[FILTERS][ROWS][COLUMNS];
    EACH(f, FILTERS) EACH(i, ROWS) EACH(j, COLUMNS) acc[f][i][j] = 0;
    UNROLL_BY(1) for (int step = 0; step < channels * FILTER_D; step++) {
        const int channel = step / FILTER_D, tap_layer = step % FILTER_D;
        const int x_layer = HAS_DEPTH ? layer * STRIDE_D + tap_layer * DILATION_D - pad_front : 0;
        const bool is_layer_inside = !HAS_DEPTH || (uint)x_layer < (uint)depth;
        __global const Element* plane =
            x + x_offset + channel_start(image, group * channels + channel, all_channels, pixels);
        Number patch[PATCH_H][PATCH_W];
        EACH(i, PATCH_H) EACH(j, PATCH_W) {
            const bool inside = is_layer_inside & (uint)top + i < (uint)height & (uint)left + j < (uint)width;
            const long pixel = ((long)x_layer * height + top + i) * width + left + j;
            patch[i][j] = inside ? WIDEN(X_TYPE, 1, plane[pixel * PITCH(all_channels)]) : 0;
        }
        EACH(f, FILTERS) {
            // Past the last filter, the last is read again.
            const int own = group * filters + min(filter + f, filters - 1);
            __global const Element* taps = w + w_offset + channel_start(own, channel, channels, FILTER_D * LAYER_TAPS);
            EACH(r, FILTER_H) EACH(s, FILTER_W) {
                const Number tap =
                    WIDEN(X_TYPE, 1, taps[(tap_layer * LAYER_TAPS + r * FILTER_W + s) * PITCH(channels)]);
                EACH(i, ROWS) EACH(j, COLUMNS) {
                    acc[f][i][j] += tap * patch[i * STRIDE_H + r * DILATION_H][j * STRIDE_W + s * DILATION_W];
                }
            }
        }
    }

    const uint outputs = (HAS_DEPTH ? (int)y_depth : 1) * y_height * y_width;
    const uint corner = (layer * y_height + row) * y_width + column;
    EACH(f, FILTERS) {
        if (filter + f >= filters) return;
        const int own = group * filters + filter + f;
        const Number own_bias = BIAS_GIVEN ? WIDEN(BIAS_TYPE, 1, bias[bias_offset + own]) : 0;
        const uint start = channel_start(image, own, all_filters, outputs);
        EACH(i, ROWS) EACH(j, COLUMNS) {
            if (row + i >= y_height || column + j >= y_width) continue;
            const uint place = start + (corner + i * y_width + j) * PITCH(all_filters);
            const Number own_residual = RESIDUAL_GIVEN ? WIDEN(RESIDUAL_TYPE, 1, residual[residual_offset + place]) : 0;
            y[y_offset + place] = NARROW(X_TYPE, 1, ACTIVATION(1)(acc[f][i][j], own_bias, own_residual));
        }
    }
}
