/* Arm's DSP instructions, each with a twin in plain C that gives the same bits.
   A "pair" is two int16 values in one word, the first in the low half. */
#ifndef OSSICLE_INTRINSICS_H
#define OSSICLE_INTRINSICS_H

#include <stdint.h>
#include <string.h>

#include "ossicle_port.h"

/* When clang 14 vectorises a strided loop for Helium, it can take two fields of a struct for one. It has no
   switch for a whole file, so every loop after this point gets its own. Only our own C includes this. */
#if defined(__clang__) && __clang_major__ < 15 && defined(__ARM_FEATURE_MVE)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wkeyword-macro"
#define for _Pragma("clang loop vectorize(disable)") for
#pragma clang diagnostic pop
#endif

OSSICLE_INLINE int32_t ossicle_load32(const void *address) {
    int32_t word;
    memcpy(&word, address, sizeof word);
    return word;
}

OSSICLE_INLINE void ossicle_store32(void *address, int32_t word) { memcpy(address, &word, sizeof word); }

OSSICLE_INLINE void ossicle_store_element(void *array, int bits, int index, int32_t value) {
    if (bits == 8)
        ((int8_t *)array)[index] = (int8_t)value;
    else if (bits == 16)
        ((int16_t *)array)[index] = (int16_t)value;
    else
        ((int32_t *)array)[index] = value;
}

OSSICLE_INLINE int32_t ossicle_clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

OSSICLE_INLINE int32_t ossicle_bottom(int32_t pair) { return (int16_t)pair; }
OSSICLE_INLINE int32_t ossicle_top(int32_t pair) { return pair >> 16; }

#if OSSICLE_HAS_DSP

#define OSSICLE_BINARY(name, twin)                                                                           \
    OSSICLE_INLINE int32_t ossicle_##name(int32_t a, int32_t b) {                                            \
        int32_t result;                                                                                      \
        __asm__(#name " %0, %1, %2" : "=r"(result) : "r"(a), "r"(b));                                        \
        return result;                                                                                       \
    }
#define OSSICLE_TERNARY(name, twin)                                                                          \
    OSSICLE_INLINE int32_t ossicle_##name(int32_t a, int32_t b, int32_t sum) {                               \
        int32_t result;                                                                                      \
        __asm__(#name " %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));                          \
        return result;                                                                                       \
    }
#define OSSICLE_SPELLED(name, parameters, instruction, twin, ...)                                            \
    OSSICLE_INLINE int32_t ossicle_##name parameters {                                                       \
        int32_t result;                                                                                      \
        __asm__(instruction : "=r"(result) : __VA_ARGS__);                                                   \
        return result;                                                                                       \
    }
#define ossicle_ssat(value, bits) ((int32_t)__builtin_arm_ssat((value), (bits)))
#define ossicle_usat(value, bits) ((int32_t)__builtin_arm_usat((value), (bits)))

#else

/* Sums wrap, as the instructions' do. */
#define OSSICLE_BINARY(name, twin)                                                                           \
    OSSICLE_INLINE int32_t ossicle_##name(int32_t a, int32_t b) { return (int32_t)(twin); }
#define OSSICLE_TERNARY(name, twin)                                                                          \
    OSSICLE_INLINE int32_t ossicle_##name(int32_t a, int32_t b, int32_t sum) {                               \
        return (int32_t)((uint32_t)sum + (uint32_t)(twin));                                                  \
    }
#define OSSICLE_SPELLED(name, parameters, instruction, twin, ...)                                            \
    OSSICLE_INLINE int32_t ossicle_##name parameters { return (twin); }
#define ossicle_ssat(value, bits) ossicle_clamp((value), -(1 << ((bits)-1)), (1 << ((bits)-1)) - 1)
#define ossicle_usat(value, bits) ossicle_clamp((value), 0, (int32_t)((1u << (bits)) - 1))

#endif

#define OSSICLE_PAIR(bottom, top) ((int32_t)(((uint32_t)(bottom)&0xFFFFu) | (uint32_t)(top) << 16))
#define OSSICLE_SATURATED(wide) ((wide) < INT32_MIN ? INT32_MIN : (wide) > INT32_MAX ? INT32_MAX : (wide))

/* clang-format off */
OSSICLE_BINARY(smuad, (int64_t)ossicle_bottom(a) * ossicle_bottom(b) + ossicle_top(a) * ossicle_top(b))
OSSICLE_TERNARY(smlad, (int64_t)ossicle_bottom(a) * ossicle_bottom(b) + ossicle_top(a) * ossicle_top(b))
OSSICLE_TERNARY(smladx, (int64_t)ossicle_bottom(a) * ossicle_top(b) + ossicle_top(a) * ossicle_bottom(b))
OSSICLE_BINARY(smulbb, ossicle_bottom(a) * ossicle_bottom(b))
OSSICLE_BINARY(smulbt, ossicle_bottom(a) * ossicle_top(b))
OSSICLE_BINARY(smultb, ossicle_top(a) * ossicle_bottom(b))
OSSICLE_BINARY(smultt, ossicle_top(a) * ossicle_top(b))
OSSICLE_TERNARY(smlabb, ossicle_bottom(a) * ossicle_bottom(b))
OSSICLE_TERNARY(smlabt, ossicle_bottom(a) * ossicle_top(b))
OSSICLE_TERNARY(smlatb, ossicle_top(a) * ossicle_bottom(b))
OSSICLE_TERNARY(smlatt, ossicle_top(a) * ossicle_top(b))
OSSICLE_BINARY(smulwb, (int64_t)a * ossicle_bottom(b) >> 16)
OSSICLE_BINARY(smulwt, (int64_t)a * ossicle_top(b) >> 16)
OSSICLE_TERNARY(smlawb, (int64_t)a * ossicle_bottom(b) >> 16)
OSSICLE_TERNARY(smlawt, (int64_t)a * ossicle_top(b) >> 16)
OSSICLE_BINARY(smmul, (int64_t)a * b >> 32)
OSSICLE_BINARY(smmulr, ((int64_t)a * b + 0x80000000LL) >> 32)
OSSICLE_TERNARY(smmla, (int64_t)a * b >> 32)
OSSICLE_TERNARY(smmlar, ((int64_t)a * b + 0x80000000LL) >> 32)
OSSICLE_BINARY(qadd, OSSICLE_SATURATED((int64_t)a + b))
OSSICLE_BINARY(qsub, OSSICLE_SATURATED((int64_t)a - b))
OSSICLE_BINARY(qadd16, OSSICLE_PAIR(ossicle_ssat(ossicle_bottom(a) + ossicle_bottom(b), 16),
                                    ossicle_ssat(ossicle_top(a) + ossicle_top(b), 16)))

/* Bytes 0 and 2 of a word as a pair, or with ror8 bytes 1 and 3. sxtab16 adds them to a pair. */
OSSICLE_SPELLED(sxtb16, (int32_t bytes), "sxtb16 %0, %1",
                OSSICLE_PAIR((int8_t)bytes, (int8_t)(bytes >> 16)), "r"(bytes))
OSSICLE_SPELLED(sxtb16_ror8, (int32_t bytes), "sxtb16 %0, %1, ror #8",
                OSSICLE_PAIR((int8_t)(bytes >> 8), bytes >> 24), "r"(bytes))
OSSICLE_SPELLED(sxtab16, (int32_t pair, int32_t bytes), "sxtab16 %0, %1, %2",
                OSSICLE_PAIR(ossicle_bottom(pair) + (int8_t)bytes, ossicle_top(pair) + (int8_t)(bytes >> 16)),
                "r"(pair), "r"(bytes))
OSSICLE_SPELLED(sxtab16_ror8, (int32_t pair, int32_t bytes), "sxtab16 %0, %1, %2, ror #8",
                OSSICLE_PAIR(ossicle_bottom(pair) + (int8_t)(bytes >> 8), ossicle_top(pair) + (bytes >> 24)),
                "r"(pair), "r"(bytes))

/* The pair of the low halves of two words, and of their high halves. */
OSSICLE_SPELLED(pack_bottoms, (int32_t first, int32_t second), "pkhbt %0, %1, %2, lsl #16",
                OSSICLE_PAIR(first, second), "r"(first), "r"(second))
OSSICLE_SPELLED(pack_tops, (int32_t first, int32_t second), "pkhtb %0, %2, %1, asr #16",
                OSSICLE_PAIR(first >> 16, second >> 16), "r"(first), "r"(second))
/* clang-format on */

OSSICLE_INLINE int64_t ossicle_smlald(int32_t a, int32_t b, int64_t sum) {
#if OSSICLE_HAS_DSP
    __asm__("smlald %Q0, %R0, %1, %2" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
#else
    return sum + ossicle_smulbb(a, b) + ossicle_smultt(a, b);
#endif
}

#endif
