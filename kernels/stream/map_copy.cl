// The step of map.cl that changes no bit, and so takes any type.

INLINE Items apply(const Items* inputs) {
    return inputs[0];
}
