// Direct convolution, for depthwise layers and others whose groups are too small for a GEMM. A work-item has
// ROWS x COLUMNS outputs of each of FILTERS filters, and reads the patch that they depend on once for each channel. The
// filter's size, stride and dilation are constants, so all of that is unrolled, and pixels that no tap touches are
// never read.
//
// Work-items count images, then groups, a group's filters, rows and columns.

#include "common/activation.h"
#include "common/divide.h"

typedef ELEMENTS(X_TYPE, 1) Element;

#define PATCH_H ((ROWS - 1) * STRIDE_H + (FILTER_H - 1) * DILATION_H + 1)
#define PATCH_W ((COLUMNS - 1) * STRIDE_W + (FILTER_W - 1) * DILATION_W + 1)
#define TAPS (FILTER_H * FILTER_W)

#define TENSOR(Type, name) __global const Type* restrict name, long name##_offset

// Takes the last digit off a number.
INLINE int digit(uint* number, long base) {
    const Divisor by = divisor(base);
    const uint whole = *number;
    *number = quotient(whole, by);
    return whole - *number * by.value;
}

// `filters` and `channels` are those of a group. Each of the `_blocks` counts the work-items along an axis.
__kernel void convolve(TENSOR(Element, x), TENSOR(Element, w), TENSOR(BIAS_Element, bias),
                       TENSOR(RESIDUAL_Element, residual), __global Element* restrict y, long y_offset,
                       long column_blocks, long row_blocks, long filter_blocks, long groups, int batch, int filters,
                       int channels, int height, int width, int y_height, int y_width, int pad_top, int pad_left) {
    uint rest = get_global_id(0);
    const int column = COLUMNS * digit(&rest, column_blocks);
    const int row = ROWS * digit(&rest, row_blocks);
    const int filter = FILTERS * digit(&rest, filter_blocks);
    const uint image_and_group = rest;
    const int group = digit(&rest, groups);
    if (rest >= batch) return;

    const int top = row * STRIDE_H - pad_top, left = column * STRIDE_W - pad_left;
    Number acc[FILTERS][ROWS][COLUMNS];
    EACH(f, FILTERS) EACH(i, ROWS) EACH(j, COLUMNS) acc[f][i][j] = 0;
    UNROLL_BY(1) for (int channel = 0; channel < channels; channel++) {
        __global const Element* plane = x + x_offset + (image_and_group * channels + channel) * height * width;
        Number patch[PATCH_H][PATCH_W];
        EACH(i, PATCH_H) EACH(j, PATCH_W) {
            const bool inside = (uint)top + i < (uint)height & (uint)left + j < (uint)width;
            patch[i][j] = inside ? WIDEN(X_TYPE, 1, (plane + ((long)top + i) * width + left)[j]) : 0;
        }
        EACH(f, FILTERS) {
            // Past the last filter, the last is read again.
            const int own = group * filters + min(filter + f, filters - 1);
            __global const Element* taps = w + w_offset + (own * channels + channel) * TAPS;
            EACH(r, FILTER_H) EACH(s, FILTER_W) {
                const Number tap = WIDEN(X_TYPE, 1, taps[r * FILTER_W + s]);
                EACH(i, ROWS) EACH(j, COLUMNS) {
                    acc[f][i][j] += tap * patch[i * STRIDE_H + r * DILATION_H][j * STRIDE_W + s * DILATION_W];
                }
            }
        }
    }

    EACH(f, FILTERS) {
        if (filter + f >= filters) return;
        const Number own_bias = BIAS_GIVEN ? WIDEN(BIAS_TYPE, 1, bias[bias_offset + group * filters + filter + f]) : 0;
        const uint corner = ((image_and_group * filters + filter + f) * y_height + row) * y_width + column;
        EACH(i, ROWS) EACH(j, COLUMNS) {
            if (row + i >= y_height || column + j >= y_width) continue;
            const uint place = corner + i * y_width + j;
            const Number own_residual = RESIDUAL_GIVEN ? WIDEN(RESIDUAL_TYPE, 1, residual[residual_offset + place]) : 0;
            y[y_offset + place] = NARROW(X_TYPE, 1, ACTIVATION(1)(acc[f][i][j], own_bias, own_residual));
        }
    }
}
