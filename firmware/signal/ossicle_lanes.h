/* The loops over bins and samples take LANES of them at a time: four with Helium, and otherwise one.
 *
 * `floats`, `words` and `phasors` hold a value for each lane. The operators of C work on them, and so do
 * ossicle_fast_math.h's functions. The including file supplies FFT_SIZE and HOP. */
#ifndef OSSICLE_LANES_H
#define OSSICLE_LANES_H

#include "ossicle_fast_math.h"

#if defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE & 2 && !defined(OSSICLE_NO_ASSEMBLY) &&                  \
    FFT_SIZE % 64 == 0 && HOP % 8 == 0
#include "ossicle_helium_lanes.h"
#else

#define LANES 1
typedef float floats;
typedef int32_t words;
typedef phasor phasors;

/* Each lane has its own index. */
#define look_up(array, indices) ((array)[indices])
#define put(array, indices, ...) ((array)[indices] = (__VA_ARGS__))
/* The lanes lie side by side. */
#define load(address) (*(address))
#define store(address, ...) (*(address) = (__VA_ARGS__))

/* `first` in the first lane, and `step` more in each of the others. */
#define counted(first, step) (first)
#define spread(value) (value)
#define total_of(values) (values)
#define as_floats(values) ((float)(values))
#define saturated(values, bits) ossicle_ssat(values, bits)
#define at_most(values, ceiling) SMALLER(values, ceiling)
#define high_words ossicle_smmulr
#define times_bottoms ossicle_smulwb
#define bottoms_product ossicle_smulbb

OSSICLE_INLINE floats not_negative(floats values) { return from_bits(LARGER(bits_of(values), 0)); }

/* factor * sample + addend, with each even sample as the real part and the next as the imaginary. */
OSSICLE_INLINE phasors sample_pairs(const int16_t *samples, int32_t factor, int32_t addend) {
    const int32_t pair = ossicle_load32(samples);
    return (phasors){(float)ossicle_smlabb(pair, factor, addend),
                     (float)ossicle_smlatb(pair, factor, addend)};
}

#endif

/* These chains are long and the M7 runs in order. Working out several bins before storing any lets the
 * compiler interleave them. */
#define EACH_OF(count) _Pragma("GCC unroll 4") for (int lane = 0; lane < (count); lane++)
#define AT_ONCE(count) (LANES == 1 ? (count) : 1)

OSSICLE_INLINE phasors by_parts(phasors a, phasors b) { return (phasors){a.real * b.real, a.imag * b.imag}; }

/* quantised * nepers as octaves, held within 32 of zero. `nepers` is a constant. */
#define TO_OCTAVES(quantised, nepers)                                                                        \
    (saturated(times_bottoms(FIXED((nepers)*OCTAVES_A_NEPER * 0x1p32), (quantised)), 22) * (OCTAVE >> 16))

#endif
