/* The short-time Fourier transform and its inverse, one hop at a time. The including file supplies the
 * sizes, the tables and `stft_memory`.
 *
 * A spectrum leaves out DC, so index k is bin k + 1. With KEEPS_DC, it is the top bin's imaginary part. Two
 * real frames share one complex FFT; a lone frame takes one of half the size. The FFT leaves its output
 * scrambled, and an order table undoes that while the output is read, which saves a pass. */
#ifndef OSSICLE_STFT_H
#define OSSICLE_STFT_H

#include "ossicle_extent.h"
#include "ossicle_fft.h"

#define BINS (FFT_SIZE / 2)
#define WINDOW_HOPS (WINDOW / HOP)
#define HISTORY_HOPS (WINDOW_HOPS + LOOKAHEAD_HOPS)

/* Call once a hop, before `remember`. */
static void advance_history(stft_memory *stft) { stft->newest = (stft->newest + 1) % HISTORY_HOPS; }

static void remember(stft_memory *stft, int channel, const int16_t *samples) {
    measure(samples, stft->history[channel][stft->newest], &stft->extents[channel][stft->newest]);
}

OSSICLE_INLINE unsigned slot_of(const stft_memory *stft, unsigned age) {
    return age ? (stft->newest + HISTORY_HOPS - age) % HISTORY_HOPS : stft->newest;
}

OSSICLE_INLINE const ossicle_extent *extent_of(const stft_memory *stft, int channel, unsigned age) {
    return &stft->extents[channel][slot_of(stft, age)];
}

typedef struct {
    const int16_t *hops[WINDOW_HOPS];
    int32_t sum;
    int varies;
} frame;

/* The frame that ended `delay` hops ago. */
static frame recall(const stft_memory *stft, int channel, unsigned delay) {
    const int level = extent_of(stft, channel, delay)->lowest;
    frame found = {.sum = 0};
    for (unsigned age = 0; age < WINDOW_HOPS; age++) {
        const unsigned slot = slot_of(stft, delay + age);
        const ossicle_extent *extent = &stft->extents[channel][slot];
        found.hops[WINDOW_HOPS - 1 - age] = stft->history[channel][slot];
        found.sum += extent->sum;
        found.varies |= (extent->lowest ^ level) | (extent->highest ^ level);
    }
    return found;
}

/* Takes out the frame's mean, exactly. The window's table makes up for the factor of WINDOW. */
OSSICLE_INLINE float centred(int32_t sample, int32_t sum) { return (float)(sample * WINDOW - sum); }

OSSICLE_INLINE void pad(phasor *values, int count) {
    for (int index = 0; index < count; index++) {
        values[index] = (phasor){0, 0};
    }
}

/* Turns `bin` and BINS - `bin` of a half-size FFT into those of the real frame, and, on conjugates, back. */
OSSICLE_INLINE void untangle(phasor low, phasor high, int bin, phasor *new_low, phasor *new_high) {
    const phasor even = plus(low, conjugate(high));
    const phasor odd = times_conjugate((phasor){low.imag + high.imag, high.real - low.real}, turn(bin));
    *new_low = plus(even, odd);
    *new_high = (phasor){even.real - odd.real, odd.imag - even.imag};
}

OSSICLE_INLINE void unpack(const phasor *restrict packed, phasor *restrict spectrum) {
    const float top = 2 * (packed[0].real - packed[0].imag);
#pragma GCC unroll 2
    for (int bin = 1; bin <= BINS / 2; bin++) {
        phasor low, high;
        untangle(packed[half_order[bin]], packed[half_order[BINS - bin]], bin, &low, &high);
        spectrum[bin - 1] = low;
        spectrum[BINS - bin - 1] = high;
    }
    spectrum[BINS - 1] = (phasor){top, KEEPS_DC ? 2 * (packed[0].real + packed[0].imag) : 0};
}

#if PAIRED_FRAMES

static OSSICLE_NOINLINE void window_pair(phasor *restrict windowed, const frame *first, const frame *second) {
    const int32_t first_sum = first->sum, second_sum = second->sum;
    const float *window = analysis_window;
    for (int hop = 0; hop < WINDOW_HOPS; hop++) {
        const int16_t *real = first->hops[hop], *imag = second->hops[hop];
#pragma GCC unroll 4
        for (int index = 0; index < HOP; index++) {
            const phasor pair = {centred(real[index], first_sum), centred(imag[index], second_sum)};
            *windowed++ = scaled(pair, *window++);
        }
    }
    pad(windowed, FFT_SIZE - WINDOW);
}

static OSSICLE_NOINLINE void separate(const phasor *restrict both, phasor *restrict first,
                                      phasor *restrict second, float *mean_powers) {
    float first_power = 0, second_power = 0;
#pragma GCC unroll 2
    for (int bin = 1; bin <= BINS; bin++) {
        const phasor low = both[whole_order[bin]], high = both[whole_order[FFT_SIZE - bin]];
        first[bin - 1] = plus(low, conjugate(high));
        second[bin - 1] = (phasor){low.imag + high.imag, high.real - low.real};
        first_power += power_of(first[bin - 1]);
        second_power += power_of(second[bin - 1]);
    }
    if (KEEPS_DC) {
        first[BINS - 1].imag = 2 * both[0].real;
        second[BINS - 1].imag = 2 * both[0].imag;
    }
    mean_powers[0] = first_power / BINS;
    mean_powers[1] = second_power / BINS;
}

/* Fills both of stft->spectra, and gives the mean power of each. */
static void analyse_frames(stft_memory *stft, const frame frames[2], float mean_powers[2]) {
    window_pair(stft->work, &frames[0], &frames[1]);
    transform(stft->work, FFT_SIZE);
    separate(stft->work, stft->spectra[0], stft->spectra[1], mean_powers);
    for (int which = 0; which < 2; which++) {
        /* Rounding leaks one signal into the other, 140 dB down, which would give a dead input a phase. */
        if (!frames[which].varies) {
            memset(stft->spectra[which], 0, sizeof stft->spectra[which]);
        }
    }
}

#else

static OSSICLE_NOINLINE void window_alone(phasor *restrict windowed, const frame *source) {
    const int32_t sum = source->sum;
    const float *window = analysis_window;
    for (int hop = 0; hop < WINDOW_HOPS; hop++) {
        const int16_t *samples = source->hops[hop];
#pragma GCC unroll 4
        for (int index = 0; index < HOP; index += 2, window += 2) {
            *windowed++ = (phasor){centred(samples[index], sum) * window[0],
                                   centred(samples[index + 1], sum) * window[1]};
        }
    }
    pad(windowed, (FFT_SIZE - WINDOW) / 2);
}

/* Fills stft->spectra[0]. The front end finds its power, in the band that it hears. */
static void analyse_frames(stft_memory *stft, const frame frames[1], float mean_powers[1]) {
    window_alone(stft->work, &frames[0]);
    transform_half(stft->work);
    mean_powers[0] = 0;
    unpack(stft->work, stft->spectra[0]);
}

#endif

static void pack(const phasor *restrict spectrum, phasor *restrict packed) {
    const phasor ends = spectrum[BINS - 1];
    packed[0] =
        KEEPS_DC ? (phasor){ends.real + ends.imag, ends.real - ends.imag} : (phasor){ends.real, ends.real};
#pragma GCC unroll 2
    for (int bin = 1; bin <= BINS / 2; bin++) {
        phasor low, high;
        untangle(conjugate(spectrum[bin - 1]), conjugate(spectrum[BINS - bin - 1]), bin, &low, &high);
        packed[bin] = low;
        packed[BINS - bin] = high;
    }
}

#if SHARED_WINDOW
#define synthesis_window analysis_window
#endif

/* Samples 2 * pair and 2 * pair + 1 of what a frame plays. */
OSSICLE_INLINE phasor windowed_pair(const phasor *samples, int pair) {
    const phasor both = samples[half_order[(WINDOW - PLAYED) / 2 + pair]];
    return (phasor){both.real * synthesis_window[2 * pair], both.imag * synthesis_window[2 * pair + 1]};
}

/* Negating the odd samples makes a forward FFT of conjugates an inverse one. */
static OSSICLE_NOINLINE float overlap_add(const phasor *restrict samples, phasor *restrict overlap,
                                          int16_t *restrict out) {
    float total = 0;
#pragma GCC unroll 2
    for (int pair = 0; pair < HOP / 2; pair++) {
        const phasor newest = windowed_pair(samples, pair);
        const phasor finished = PLAYED > HOP ? plus(overlap[pair], newest) : newest;
        out[2 * pair] = to_int16(finished.real * SYNTHESIS_SCALE);
        out[2 * pair + 1] = to_int16(finished.imag * -SYNTHESIS_SCALE);
        total += finished.real * finished.imag;
#if PLAYED > HOP
        for (int later = pair + HOP / 2; later < (PLAYED - HOP) / 2; later += HOP / 2) {
            overlap[later - HOP / 2] = plus(overlap[later], windowed_pair(samples, later));
        }
        overlap[pair + PLAYED / 2 - HOP] = windowed_pair(samples, pair + (PLAYED - HOP) / 2);
#endif
    }
    return total;
}

/* Gives a check: a number that is finite only if every sample was. */
static float synthesise_hop(stft_memory *stft, const phasor *spectrum, int16_t *out) {
    pack(spectrum, stft->work);
    transform_half(stft->work);
    return overlap_add(stft->work, stft->overlap, out);
}

#endif
