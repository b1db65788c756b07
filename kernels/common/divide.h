// Division by a number that the plan fixes, in three instructions. `Arg::divisor` makes the argument.

typedef struct {
    uint value, multiplier, shift;
} Divisor;

INLINE Divisor divisor(long argument) {
    const Divisor by = {(uint)argument, (uint)(argument >> 32), 32 - clz((uint)argument - 1)};
    return by;
}

// `number` is below 2^31.
INLINE uint quotient(uint number, Divisor by) {
    return (mul_hi(number, by.multiplier) + number) >> by.shift;
}

// Takes the last digit in this base off a number, and returns it.
INLINE uint take_digit(uint* number, Divisor base) {
    const uint whole = *number;
    *number = quotient(whole, base);
    return whole - *number * base.value;
}
