// Implicit GEMM: a convolution as a GEMM whose B, the im2col matrix, is never written out. A holds the filters, and the
// batch entries are the convolution's groups.
//
// A column of B is an output pixel: n counts images, then the output's rows, then its columns. A row of B is a filter
// tap on a channel: k counts channels, then the filter's rows, then its columns. An element of B lies at the sum of its
// pixel's offset and its tap's, unless it falls in the padding and is 0.
//
//   HAS_TAPS   whether a filter is larger than 1x1
//   BORDER     how padding is found: BY_MASKS, BY_COORDINATES, or neither if there is none
//   MASK_BITS  the longest side of a filter whose padding is found by masks

#include "common/divide.h"

#define IM2COL_PARAMETERS \
    long pixels, long pixel_columns, long taps, long tap_columns, int height, int width, int image_stride, \
    int stride_h, int stride_w, int dilation_h, int dilation_w, int pad_top, int pad_left, int filter_h, int image_gap,

typedef struct {
    Divisor pixels, pixel_columns, taps, tap_columns;
    int height, width, image_stride, stride_h, stride_w, dilation_h, dilation_w, pad_top, pad_left, filter_h;
} Im2col;

// B's origin stays at the first image, and it counts k from `first_k`. A has no use for these fields, but Clover
// crashes on a struct that is initialised only in part.
#define IM2COL_FIELDS int first_k; Im2col im2col;
#define IM2COL_VALUES(first_k) \
    first_k, {divisor(pixels), divisor(pixel_columns), divisor(taps), divisor(tap_columns), height, width, \
              image_stride, stride_h, stride_w, dilation_h, dilation_w, pad_top, pad_left, filter_h}
#define INPUT_B(entry, first_k, size_k) \
    {b + b_offset + (entry) * b_stride_batch, 0, 0, n, size_k, IM2COL_VALUES(first_k)}

// A row of C is one channel of every image. So it has a gap after each image, where the other channels lie.
#define IMAGE_GAP_FIELDS Divisor pixels; int image_gap;
#define IMAGE_GAP_VALUES divisor(pixels), image_gap,
#define IMAGE_GAP(c, column) (int)(quotient(column, (c)->pixels) * (c)->image_gap)

// An output pixel or a tap, in the coordinates of the input. A mask has a bit for each row of the filter, and one for
// each column. A pixel's mask marks those that fall in the padding, and a tap's marks its own two.
typedef struct {
    int offset, row, column;
    uint mask;
} Im2colIndex;

// The taps that fall outside an axis of `length` pixels.
INLINE uint taps_outside(int first, int step, int count, int length) {
    uint mask = 0;
    UNROLL_BY(1) for (int tap = 0; tap < count; tap++) mask |= ((uint)(first + tap * step) >= (uint)length) << tap;
    return mask;
}

INLINE Im2colIndex pixel_at(const Im2col* of, uint n) {
    const uint image = quotient(n, of->pixels), pixel = n - image * of->pixels.value;
    const uint down = quotient(pixel, of->pixel_columns), across = pixel - down * of->pixel_columns.value;
    const int row = down * of->stride_h - of->pad_top, column = across * of->stride_w - of->pad_left;
    Im2colIndex index = {image * of->image_stride + row * of->width + column, row, column, 0};
    if (BORDER == BY_MASKS) {
        index.mask = taps_outside(row, of->dilation_h, of->filter_h, of->height) |
                     taps_outside(column, of->dilation_w, of->tap_columns.value, of->width) << MASK_BITS;
    }
    return index;
}

INLINE Im2colIndex tap_at(const Im2col* of, uint k) {
    const uint channel = HAS_TAPS ? quotient(k, of->taps) : k;
    const uint tap = HAS_TAPS ? k - channel * of->taps.value : 0;
    const uint down = HAS_TAPS ? quotient(tap, of->tap_columns) : 0, across = tap - down * of->tap_columns.value;
    const uint row = down * of->dilation_h, column = across * of->dilation_w;
    const Im2colIndex index = {
        (channel * of->height + row) * of->width + column, row, column, 1u << down | 1u << MASK_BITS << across,
    };
    return index;
}

INLINE bool is_in_image(const Im2col* of, const Im2colIndex* pixel, const Im2colIndex* tap) {
    if (BORDER == BY_MASKS) return (pixel->mask & tap->mask) == 0;
    const uint row = pixel->row + tap->row, column = pixel->column + tap->column;
    return BORDER != BY_COORDINATES || row < (uint)of->height & column < (uint)of->width;
}
