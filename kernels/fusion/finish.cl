// What a fused store makes of `width` results, with their bias and their residual: `finishN`, for each width N.

#define FINISH(width) JOIN(finish, width)
#define DEFINE_FINISH(width) \
    INLINE NUMBERS(width) FINISH(width)(NUMBERS(width) x, NUMBERS(width) bias, NUMBERS(width) residual) { \
        EXPRESSION(NUMBERS(width)) \
    }

DEFINE_FINISH(1)
DEFINE_FINISH(2)
DEFINE_FINISH(4)
DEFINE_FINISH(8)
DEFINE_FINISH(16)
