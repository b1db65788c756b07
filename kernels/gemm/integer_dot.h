// `dot_of_bytes` adds the dot product of two words of four signed bytes to a sum.

#define SIGNED_BYTE(word, e) (as_int(as_uint(word) << (24 - 8 * (e))) >> 24)

INLINE int dot_of_bytes(int a, int b, int sum) {
#if USE_FMA && NATIVE_DOT
    return native_dot_of_bytes(a, b, sum);
#else
#if USE_FMA
    // Each compiler says which instruction it has.
#ifdef __opencl_c_integer_dot_product_input_4x8bit_packed
    return sum + dot_4x8packed_ss_int(as_uint(a), as_uint(b));
#endif
#ifdef cl_arm_integer_dot_product_int8
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
    return sum + arm_dot(as_char4(a), as_char4(b));
#endif
#endif
    EACH(e, 4) sum = mad24(SIGNED_BYTE(a, e), SIGNED_BYTE(b, e), sum);
    return sum;
#endif
}
