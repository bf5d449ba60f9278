/* Logarithms and powers from a float's own bits. Read as an integer, a float is its base-2 logarithm to
 * within 0.09; one table look-up brings that to 0.001. The work falls to the integer pipes, beside the FPU.
 * The including file supplies the tables. */
#ifndef OSSICLE_FAST_MATH_H
#define OSSICLE_FAST_MATH_H

#include "ossicle_intrinsics.h"
#include "ossicle_signal_types.h"

/* A base-2 logarithm with 23 fraction bits. */
typedef int32_t octaves;

#define OCTAVE (1 << 23)
#define BITS_OF_ONE (127 * OCTAVE)
#define OCTAVES_A_NEPER 1.4426950408889634
#define TABLE_SHIFT 5

/* For constants. It saturates, as an extreme quantisation scale may ask for too much. */
#define FIXED(value) ((value) < INT32_MAX ? (int32_t)((value) + 0.5) : INT32_MAX)

#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

OSSICLE_INLINE int32_t bits_of(float value) { return ossicle_load32(&value); }

OSSICLE_INLINE float from_bits(int32_t bits) {
    float value;
    ossicle_store32(&value, bits);
    return value;
}

/* By its bits, since -ffast-math assumes the answer. The empty asm hides where they came from. */
OSSICLE_INLINE int is_finite(float value) {
    int32_t bits = bits_of(value);
    __asm__("" : "+r"(bits));
    return (bits & 0x7F800000) != 0x7F800000;
}

/* These serve one value or a vector, given the way to read a table. */
#define LOG2_BITS(bits, entry) ((bits) + (entry(log2_corrections, (bits) >> 15 & 255) << TABLE_SHIFT))
#define EXP2_BITS(bits, entry) ((bits) - (entry(exp2_corrections, (bits) >> 15 & 255) << TABLE_SHIFT))
#define ROOT_BITS(bits, entry)                                                                               \
    (BITS_OF_ONE / 2 * 3 - ((bits) >> 1) - (entry(root_corrections, (bits) >> 16 & 255) << TABLE_SHIFT))
#define ENTRY(table, index) ((table)[index])

/* log2(value) + 127. Zero gives about 0, and the bias drops out of any difference. */
OSSICLE_INLINE octaves biased_log2(float value) { return LOG2_BITS(bits_of(value), ENTRY); }

/* The inverse of biased_log2, for exponents from 1 to 254. */
OSSICLE_INLINE float biased_exp2(octaves exponent) { return from_bits(EXP2_BITS(exponent, ENTRY)); }

/* Zero gives a large, finite number. */
OSSICLE_INLINE float inverse_root(float value) { return from_bits(ROOT_BITS(bits_of(value), ENTRY)); }

/* Rounds to the nearest int16, and saturates. */
OSSICLE_INLINE int16_t to_int16(float value) {
#if defined(__ARM_FP) && OSSICLE_HAS_DSP
    float converted;
    __asm__("vcvtr.s32.f32 %0, %1" : "=t"(converted) : "t"(value));
    return (int16_t)ossicle_ssat(bits_of(converted), 16);
#else
    const float above = value > -32768.0f ? value : -32768.0f;
    const float within = above < 32767.0f ? above : 32767.0f;
    return (int16_t)(bits_of(within + 0x1.8p23f) - bits_of(0x1.8p23f));
#endif
}

typedef ossicle_complex phasor;

#define PHASOR_ARITHMETIC(Z, part, suffix)                                                                   \
    OSSICLE_INLINE part power_of##suffix(Z z) { return z.real * z.real + z.imag * z.imag; }                  \
    OSSICLE_INLINE Z conjugate##suffix(Z z) { return (Z){z.real, -z.imag}; }                                 \
    OSSICLE_INLINE Z scaled##suffix(Z z, part gain) { return (Z){z.real * gain, z.imag * gain}; }            \
    OSSICLE_INLINE Z plus##suffix(Z a, Z b) { return (Z){a.real + b.real, a.imag + b.imag}; }                \
    OSSICLE_INLINE Z minus##suffix(Z a, Z b) { return (Z){a.real - b.real, a.imag - b.imag}; }               \
    OSSICLE_INLINE Z times##suffix(Z a, Z b) {                                                               \
        return (Z){a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};                    \
    }                                                                                                        \
    OSSICLE_INLINE Z times_conjugate##suffix(Z a, Z b) {                                                     \
        return (Z){a.real * b.real + a.imag * b.imag, a.imag * b.real - a.real * b.imag};                    \
    }

PHASOR_ARITHMETIC(phasor, float, )

OSSICLE_INLINE float averaged(float average, float value, float decay) {
    return decay * average + (1 - decay) * value;
}

#endif
