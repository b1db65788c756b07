// The step of map.cl that computes EXPRESSION, in Reals, and rounds once.

#define INPUT(number) WIDEN(WIDTH, inputs[number])

INLINE NUMBERS(WIDTH) evaluate(const Items* inputs) {
    EXPRESSION(NUMBERS(WIDTH))
}

INLINE Items apply(const Items* inputs) {
    return NARROW(WIDTH, evaluate(inputs));
}
