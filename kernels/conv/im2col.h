// A convolution as a product whose B is never formed. A holds the filters, and the items are the groups.
//
// A column of B is a window on an image: columns count images, then the rows of the output, then its columns. A term is
// a tap on a channel: terms count channels, then the rows of the filter, then its columns. An element of B lies at the
// sum of its window's offset and its term's, unless it falls in the padding and is 0.
//
//   HAS_TAPS   whether a filter is larger than 1x1
//   BORDER     how padding is found: BY_MASKS, BY_COORDINATES, or neither if there is none
//   MASK_BITS  the longest side of a filter whose padding is found by masks

#define WINDOW_PARAMETERS \
    long pixels, long pixel_columns, long taps, long tap_columns, int height, int width, int image_stride, \
    int stride_h, int stride_w, int dilation_h, int dilation_w, int pad_top, int pad_left, int filter_h, int image_gap,

typedef struct {
    Divisor pixels, pixel_columns, taps, tap_columns;
    int height, width, image_stride, stride_h, stride_w, dilation_h, dilation_w, pad_top, pad_left, filter_h;
} Windows;

// B's origin stays at the first image, and it counts its terms from `first_k`. A has no use for these fields, but
// Clover crashes on a struct that is initialised only in part.
#define WINDOW_FIELDS int first_k; Windows windows;
#define WINDOWS(first) \
    first, {divisor(pixels), divisor(pixel_columns), divisor(taps), divisor(tap_columns), height, width, image_stride, \
            stride_h, stride_w, dilation_h, dilation_w, pad_top, pad_left, filter_h}
#define INPUT_B(item, first, depth) {b + b_offset + (item) * b_stride_item, 0, 0, n, depth, WINDOWS(first)}

// A row of C is one channel of every image, so it has a gap after each image, where the other channels lie.
#define GAP_FIELDS Divisor pixels; int image_gap;
#define GAPS divisor(pixels), image_gap,
#define GAP(c, column) (int)(quotient(column, (c)->pixels) * (c)->image_gap)

// A window, or a term. A mask has a bit for each row of the filter, and one for each column. A window's has those that
// fall in the padding, and a term's its own two.
typedef struct {
    int offset, row, column;
    uint mask;
} Part;

// The taps that miss an axis of `length` pixels.
INLINE uint taps_outside(int first, int step, int count, int length) {
    uint mask = 0;
    UNROLL_BY(1) for (int tap = 0; tap < count; tap++) mask |= ((uint)(first + tap * step) >= (uint)length) << tap;
    return mask;
}

INLINE Part window_at(const Windows* w, uint number) {
    const uint image = quotient(number, w->pixels), pixel = number - image * w->pixels.value;
    const uint down = quotient(pixel, w->pixel_columns), across = pixel - down * w->pixel_columns.value;
    const int row = down * w->stride_h - w->pad_top, column = across * w->stride_w - w->pad_left;
    Part window = {image * w->image_stride + row * w->width + column, row, column, 0};
    if (BORDER == BY_MASKS) {
        window.mask = taps_outside(row, w->dilation_h, w->filter_h, w->height) |
                      taps_outside(column, w->dilation_w, w->tap_columns.value, w->width) << MASK_BITS;
    }
    return window;
}

INLINE Part term_of(const Windows* w, uint number) {
    const uint channel = HAS_TAPS ? quotient(number, w->taps) : number;
    const uint tap = HAS_TAPS ? number - channel * w->taps.value : 0;
    const uint down = HAS_TAPS ? quotient(tap, w->tap_columns) : 0, across = tap - down * w->tap_columns.value;
    const uint row = down * w->dilation_h, column = across * w->dilation_w;
    const Part term = {
        (channel * w->height + row) * w->width + column, row, column, 1u << down | 1u << MASK_BITS << across,
    };
    return term;
}

INLINE bool is_in_image(const Windows* w, const Part* window, const Part* term) {
    if (BORDER == BY_MASKS) return (window->mask & term->mask) == 0;
    const uint row = window->row + term->row, column = window->column + term->column;
    return BORDER != BY_COORDINATES || row < (uint)w->height & column < (uint)w->width;
}
