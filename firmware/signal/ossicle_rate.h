/* Conversion between two rates on one clock, one a whole multiple of the other.
 *
 * Samples are floats in any unit. Below 0.8 of the lower Nyquist frequency the response is flat to 0.02 dB,
 * and images and aliases are 55 dB down. A converter serves one signal in one direction. */
#ifndef OSSICLE_RATE_H
#define OSSICLE_RATE_H

#include <string.h>

#define OSSICLE_LARGEST_FACTOR 6
#define OSSICLE_RATE_REACH 10 /* zero crossings on each side of the filter's centre */
#define OSSICLE_RATE_TAPS (2 * OSSICLE_RATE_REACH * OSSICLE_LARGEST_FACTOR)

/* In samples at the lower rate. */
#define OSSICLE_DOWNSAMPLE_DELAY(factor) ((factor) > 1 ? OSSICLE_RATE_REACH - 1 : 0)
#define OSSICLE_UPSAMPLE_DELAY(factor) ((factor) > 1 ? OSSICLE_RATE_REACH : 0)

/* The members are private. */
typedef struct {
    float taps[OSSICLE_RATE_TAPS];
    float history[2 * OSSICLE_RATE_TAPS]; /* newest first, and stored twice so that no read wraps */
    unsigned factor, newest;
} ossicle_converter;

/* The Bessel function I0(6 * sqrt(square)). */
static inline float ossicle_kaiser(float square) {
    float sum = 1, term = 1;
    for (float order = 1; order < 14; order++) {
        term *= 9 * square / (order * order);
        sum += term;
    }
    return sum;
}

/* A sinc under a Kaiser window that ends `reach` samples away. Series, so that no maths library is needed. */
static inline float ossicle_windowed_sinc(float distance, float reach) {
    const float pi = 3.14159265f, away = distance < 0 ? -distance : distance;
    const int whole = (int)(away + 0.5f);
    const float angle = pi * (away - (float)whole);
    float sine = angle, term = angle;
    for (float order = 2; order < 12; order += 2) {
        term *= -angle * angle / (order * (order + 1));
        sine += term;
    }
    const float sinc = away > 0 ? (whole % 2 ? -sine : sine) / (pi * away) : 1;
    return sinc * ossicle_kaiser(1 - away * away / (reach * reach)) / ossicle_kaiser(1);
}

/* `count` is even. Two sums, so that neither waits for the other. */
static inline float ossicle_weighted_sum(const float *samples, const float *weights, unsigned stride,
                                         unsigned count) {
    float even = 0, odd = 0;
    for (; count > 0; count -= 2, samples += 2, weights += 2 * stride) {
        even += samples[0] * weights[0];
        odd += samples[1] * weights[stride];
    }
    return even + odd;
}

/* Forgets the samples seen so far. */
static inline void ossicle_converter_reset(ossicle_converter *converter) {
    memset(converter->history, 0, sizeof converter->history);
    converter->newest = 0;
}

/* `factor` is from 1, which passes samples unchanged, to OSSICLE_LARGEST_FACTOR. */
static inline void ossicle_converter_init(ossicle_converter *converter, unsigned factor) {
    converter->factor = factor;
    for (unsigned tap = 0; tap < 2 * OSSICLE_RATE_REACH * factor; tap++) {
        converter->taps[tap] =
            ossicle_windowed_sinc((float)tap / (float)factor - OSSICLE_RATE_REACH, OSSICLE_RATE_REACH);
    }
    ossicle_converter_reset(converter);
}

static inline const float *ossicle_converter_push(ossicle_converter *converter, float sample) {
    converter->newest = (converter->newest ? converter->newest : OSSICLE_RATE_TAPS) - 1;
    float *const history = converter->history + converter->newest;
    history[0] = history[OSSICLE_RATE_TAPS] = sample;
    return history;
}

/* Takes `factor` samples and gives one. */
static inline float ossicle_downsample(ossicle_converter *converter, const float *samples) {
    const unsigned factor = converter->factor;
    if (factor == 1) {
        return samples[0];
    }
    const float *history = converter->history;
    for (unsigned index = 0; index < factor; index++) {
        history = ossicle_converter_push(converter, samples[index]);
    }
    /* The first tap is zero. Leaving it out makes the delay whole, and leaves an odd tap at the end. */
    const unsigned last = 2 * OSSICLE_RATE_REACH * factor - 2;
    const float *const taps = converter->taps + 1;
    return (ossicle_weighted_sum(history, taps, 1, last) + history[last] * taps[last]) / (float)factor;
}

/* Takes one sample and gives `factor`. */
static inline void ossicle_upsample(ossicle_converter *converter, float sample, float *samples) {
    const unsigned factor = converter->factor;
    samples[0] = sample;
    if (factor > 1) {
        const float *const history = ossicle_converter_push(converter, sample);
        samples[0] = history[OSSICLE_RATE_REACH];
        for (unsigned phase = 1; phase < factor; phase++) {
            samples[phase] =
                ossicle_weighted_sum(history, converter->taps + phase, factor, 2 * OSSICLE_RATE_REACH);
        }
    }
}

#endif
