// The elementwise part of an epilogue. ACTIVATION(width) names a function of `width` results and their bias and
// residual. The host generates its body, EXPRESSION.

#define ACTIVATION(width) JOIN(activation, width)
#define DEFINE_ACTIVATION(width) \
    INLINE RESULTS(width) ACTIVATION(width)(RESULTS(width) x, RESULTS(width) bias, RESULTS(width) residual) { \
        EXPRESSION(RESULTS(width)) \
    }

DEFINE_ACTIVATION(1)
DEFINE_ACTIVATION(2)
DEFINE_ACTIVATION(4)
DEFINE_ACTIVATION(8)
DEFINE_ACTIVATION(16)

typedef ELEMENTS(BIAS_TYPE, 1) BIAS_Element;
typedef ELEMENTS(RESIDUAL_TYPE, 1) RESIDUAL_Element;
