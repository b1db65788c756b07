// Implicit GEMM: a convolution as a GEMM of the filters and the im2col matrix, which is never written out. The batch
// entries are the convolution's groups.
//
// The im2col matrix has an x for each output pixel of each image, and a k for each filter tap on each channel. Its
// element lies at the sum of the pixel's offset and the tap's, unless it falls in the padding and is 0. Both count in
// the order of memory: in NCHW the matrix is B and k counts channels, then taps. In NHWC it is A and k counts taps,
// then channels, so a vector along k is some channels of one pixel.
//
//   IMAGE_AXES     2, or 3 with a depth
//   CHANNELS_LAST  whether the tensors are NHWC
//   HAS_TAPS       whether a filter has more than one tap
//   BORDER         how padding is found: BY_MASKS, BY_COORDINATES, or neither if there is none
//   MASK_BITS      the longest side of a filter whose padding is found by masks

#include "common/divide.h"

// How the filter slides along one axis, whose input has `length` pixels.
typedef struct {
    Divisor outputs, taps;
    int length, stride, dilation, padding;
} Window;

// `pixels` are those of one image of the output. `inner_k` counts the taps in NCHW, and a group's channels in NHWC.
typedef struct {
    Divisor pixels, inner_k;
    int image_stride, all_channels;
    Window windows[IMAGE_AXES];
} Im2col;

#if IMAGE_AXES == 3
#define FOR_AXES(macro) macro(depth) macro(height) macro(width)
#else
#define FOR_AXES(macro) macro(height) macro(width)
#endif
#define WINDOW_PARAMETERS(axis) \
    long axis##_outputs, long axis##_taps, int axis##_length, int axis##_stride, int axis##_dilation, \
    int axis##_padding,
#define WINDOW_VALUES(axis) \
    {divisor(axis##_outputs), divisor(axis##_taps), axis##_length, axis##_stride, axis##_dilation, axis##_padding},

#define IM2COL_PARAMETERS \
    long pixels, long inner_k, int image_stride, int all_channels, int image_gap, FOR_AXES(WINDOW_PARAMETERS)

// The matrix's origin stays at the first image, and it counts k from `first_k`. The filters have no use for these
// fields, but Clover crashes on a struct that is initialised only in part.
#define IM2COL_FIELDS int first_k; Im2col im2col;
#define IM2COL_VALUES(first_k) \
    first_k, {divisor(pixels), divisor(inner_k), image_stride, all_channels, {FOR_AXES(WINDOW_VALUES)}}
#define IM2COL_INPUT(name, size_x, entry, first_k, size_k) \
    {name + name##_offset + (entry) * name##_stride_batch, 0, 0, size_x, size_k, IM2COL_VALUES(first_k)}

#if B_IM2COL
// A row of C is one channel of every image. So it has a gap after each image, where the other channels lie.
#define IMAGE_GAP_FIELDS Divisor pixels; int image_gap;
#define IMAGE_GAP_VALUES divisor(pixels), image_gap,
#define IMAGE_GAP(c, column) (int)(quotient(column, (c)->pixels) * (c)->image_gap)
#endif

// An output pixel or a tap, in the coordinates of the input. A mask has a bit for each tap along each axis. A pixel's
// mask marks those that fall in the padding, and a tap's marks its own.
typedef struct {
    int offset, at[IMAGE_AXES];
    uint mask;
} Im2colIndex;

// The offset of an element within its image.
INLINE int offset_in_image(const Im2col* of, uint channel, const int* at) {
    uint offset = CHANNELS_LAST ? 0 : channel;
    EACH(axis, IMAGE_AXES) offset = offset * of->windows[axis].length + at[axis];
    return CHANNELS_LAST ? offset * of->all_channels + channel : offset;
}

// The taps that fall outside the input, if the first is at this pixel.
INLINE uint taps_outside(const Window* window, int first) {
    uint mask = 0;
    UNROLL_BY(1) for (int tap = 0; tap < (int)window->taps.value; tap++) {
        mask |= ((uint)(first + tap * window->dilation) >= (uint)window->length) << tap;
    }
    return mask;
}

INLINE Im2colIndex pixel_at(const Im2col* of, uint x) {
    uint image = x, pixel = take_digit(&image, of->pixels);
    Im2colIndex index;
    index.mask = 0;
    EACH(from_last, IMAGE_AXES) {
        const int axis = IMAGE_AXES - 1 - from_last;
        const Window* window = &of->windows[axis];
        index.at[axis] = (axis > 0 ? take_digit(&pixel, window->outputs) : pixel) * window->stride - window->padding;
        if (BORDER == BY_MASKS) index.mask |= taps_outside(window, index.at[axis]) << axis * MASK_BITS;
    }
    index.offset = image * of->image_stride + offset_in_image(of, 0, index.at);
    return index;
}

INLINE Im2colIndex tap_at(const Im2col* of, uint k) {
    uint outer = k;
    const uint inner = HAS_TAPS ? take_digit(&outer, of->inner_k) : 0;
    const uint channel = HAS_TAPS && CHANNELS_LAST ? inner : outer;
    uint tap = HAS_TAPS && CHANNELS_LAST ? outer : inner;
    Im2colIndex index;
    index.mask = 0;
    EACH(from_last, IMAGE_AXES) {
        const int axis = IMAGE_AXES - 1 - from_last;
        const uint along = HAS_TAPS && axis > 0 ? take_digit(&tap, of->windows[axis].taps) : tap;
        index.at[axis] = along * of->windows[axis].dilation;
        index.mask |= 1u << axis * MASK_BITS << along;
    }
    index.offset = offset_in_image(of, channel, index.at);
    return index;
}

INLINE bool is_in_image(const Im2col* of, const Im2colIndex* pixel, const Im2colIndex* tap) {
    if (BORDER == BY_MASKS) return (pixel->mask & tap->mask) == 0;
    bool is_inside = true;
    EACH(axis, IMAGE_AXES) is_inside &= (uint)pixel->at[axis] + tap->at[axis] < (uint)of->windows[axis].length;
    return BORDER != BY_COORDINATES || is_inside;
}
