/* Float arithmetic that gives the same bits whatever the compiler and its flags. */
#ifndef OSSICLE_FLOAT_H
#define OSSICLE_FLOAT_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "ossicle_intrinsics.h"

#if defined(__aarch64__)
#define OSSICLE_FLOAT_REGISTER "+w"
#elif defined(__ARM_FP)
#define OSSICLE_FLOAT_REGISTER "+t"
#elif defined(__SSE_MATH__)
#define OSSICLE_FLOAT_REGISTER "+x"
#else
#define OSSICLE_FLOAT_REGISTER "+r"
#endif

/* Helium takes a subnormal number for zero, which no 16-bit result shows unless a layer divides by it. */
#if defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE & 2 && !defined(OSSICLE_NO_ASSEMBLY)
#define OSSICLE_FLOAT_HELIUM

/* Runs `steps` on `count` values, four at a time, as it moves the pointers %[from] and %[to]. */
#define OSSICLE_CONVERT_LANES(steps, target, source, count, factor)                                          \
    __asm__ volatile("dlstp.32 lr, %[length]\n1:\n" steps "letp lr, 1b"                                      \
                     : [to] "+l"(target), [from] "+l"(source)                                                \
                     : [length] "r"(count), [gain] "r"(ossicle_float_bits(factor))                           \
                     : "q0", "lr", "memory")
#endif

/* The compiler cannot see through this, so it can neither fuse nor reorder the operations round it. */
OSSICLE_INLINE float ossicle_rounded(float value) {
    __asm__("" : OSSICLE_FLOAT_REGISTER(value));
    return value;
}

OSSICLE_INLINE float ossicle_fadd(float first, float second) { return ossicle_rounded(first + second); }
OSSICLE_INLINE float ossicle_fsub(float first, float second) { return ossicle_rounded(first - second); }
OSSICLE_INLINE float ossicle_fmul(float first, float second) { return ossicle_rounded(first * second); }

/* Never a product with the reciprocal. */
OSSICLE_INLINE float ossicle_fdiv(float first, float second) {
    __asm__ volatile("" : OSSICLE_FLOAT_REGISTER(second));
    return ossicle_rounded(first / second);
}

/* Rounded twice, as VMLA is. */
OSSICLE_INLINE float ossicle_fmla(float sum, float first, float second) {
#if defined(__ARM_FP) && !defined(__aarch64__)
    __asm__("vmla.f32 %0, %1, %2" : "+t"(sum) : "t"(first), "t"(second));
    return sum;
#else
    return ossicle_fadd(sum, ossicle_fmul(first, second));
#endif
}

OSSICLE_INLINE float ossicle_fmax(float first, float second) { return first > second ? first : second; }
OSSICLE_INLINE float ossicle_fmin(float first, float second) { return first < second ? first : second; }

OSSICLE_INLINE int32_t ossicle_float_bits(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

OSSICLE_INLINE int32_t ossicle_magnitude_bits(float value) { return ossicle_float_bits(value) & 0x7FFFFFFF; }

/* Functions are worked out in double and rounded once, so that maths libraries agree on them. */
OSSICLE_INLINE double ossicle_widened(float value) {
    volatile double wide = (double)value;
    return wide;
}

/* NaN becomes zero and infinity 2^50, so that one bad value cannot stay in the state for ever. */
OSSICLE_INLINE float ossicle_tamed(float value) {
    const int32_t magnitude = ossicle_magnitude_bits(ossicle_rounded(value));
    if (magnitude <= 0x58800000)
        return value;
    return magnitude > 0x7F800000 ? 0.0f : ossicle_float_bits(value) < 0 ? -0x1p50f : 0x1p50f;
}

/* An index that is safe in an array of that size, whatever the value. */
OSSICLE_INLINE int32_t ossicle_place(float value, int32_t size) {
    const float limited = ossicle_fmin(ossicle_fmax(ossicle_tamed(value), 0.0f), (float)(size - 1));
    return (int32_t)limited;
}

/* The nearest integer within the limits, and zero for NaN. */
OSSICLE_INLINE int32_t ossicle_nearest(float value, int32_t low, int32_t high) {
#if defined(__ARM_FP) && !defined(__aarch64__)
    __asm__("vcvtr.s32.f32 %0, %0" : "+t"(value));
    const int32_t whole = ossicle_float_bits(value);
    return low == INT16_MIN && high == INT16_MAX ? ossicle_ssat(whole, 16) : ossicle_clamp(whole, low, high);
#else
    /* Adding 1.5 * 2^23 leaves it in the low bits. */
    const int32_t zero = 0x4B400000;
    const float shifted = ossicle_fadd(value, 0x1.8p23f);
    if (ossicle_magnitude_bits(shifted) > 0x7F800000)
        return 0;
    return ossicle_clamp(ossicle_float_bits(shifted), zero + low, zero + high) - zero;
#endif
}

#endif
