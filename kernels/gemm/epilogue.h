// A store that finishes its results. The bias and the residual are its sides: inputs that are indexed as C is.
//
// A side that is GIVEN may vary DOWN the rows of C and ACROSS its columns. One that varies across is as well aligned as
// C, and has the same gaps.
#define SIDE_PARAMETERS , ONE_SIDE(bias), ONE_SIDE(residual)
#define ONE_SIDE(name) \
    __global const Element* restrict name, long name##_offset, long name##_stride_item, long name##_stride_m, \
    long name##_stride_n

typedef struct {
    __global const Element* origin;
    long stride_m, stride_n;
} Side;

#define SIDE_FIELDS Side bias, residual;
#define SIDES_OF(item) SIDE_OF(bias, item), SIDE_OF(residual, item),
#define SIDE_OF(name, item) {name + name##_offset + (item) * name##_stride_item, name##_stride_m, name##_stride_n}

// Whether runs of a row can be read from both.
#define SIDES_ARE_CONTIGUOUS(c) \
    ((!BIAS_ACROSS || (c)->bias.stride_n == 1) && (!RESIDUAL_ACROSS || (c)->residual.stride_n == 1))

#define SIDE_PLACE(width, c, side, SIDE, row, column) \
    ((c)->side.origin + (SIDE##_DOWN ? (row) * (c)->side.stride_m : 0) + \
     (SIDE##_ACROSS ? (column) * ((width) > 1 ? 1 : (c)->side.stride_n) + GAP(c, column) : 0))

#define READ_SIDE(width, Run, c, side, SIDE, row, column) \
    (!SIDE##_GIVEN ? (NUMBERS(width))(0) \
     : SIDE##_ACROSS ? WIDEN(width, *(__global const Run*)SIDE_PLACE(width, c, side, SIDE, row, column)) \
                     : (NUMBERS(width))(WIDEN(1, *SIDE_PLACE(width, c, side, SIDE, row, column))))

#define FINISHED(width, Run, c, row, column, x) \
    FINISH(width)(x, READ_SIDE(width, Run, c, bias, BIAS, row, column), \
                  READ_SIDE(width, Run, c, residual, RESIDUAL, row, column))
