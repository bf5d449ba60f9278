/* The short-time Fourier transform and its inverse, one hop at a time. The including file supplies the
 * sizes, the tables and `stft_memory`.
 *
 * A spectrum leaves out DC, so index k is bin k + 1. Two real frames share one complex FFT; a lone frame
 * takes one of half the size. CMSIS-DSP leaves its output scrambled, and an order table undoes that while
 * the output is read, which saves a pass. */
#ifndef OSSICLE_STFT_H
#define OSSICLE_STFT_H

#include "dsp/transform_functions.h"
#include "ossicle_fast_math.h"

#define BINS (WINDOW / 2)
#define WINDOW_HOPS (WINDOW / HOP)
#define HISTORY_HOPS (WINDOW_HOPS + LOOKAHEAD_HOPS)

static void transform(phasor *values, uint16_t count, const float *twiddles) {
    const arm_cfft_instance_f32 plan = {.fftLen = count, .pTwiddle = twiddles};
    arm_cfft_f32(&plan, &values->real, 0, 0);
}

/* Call once a hop, before `remember`. */
static void advance_history(stft_memory *stft) { stft->newest = (stft->newest + 1) % HISTORY_HOPS; }

static void remember(stft_memory *stft, int channel, const int16_t *samples) {
    int16_t *kept = stft->history[channel][stft->newest];
    int32_t sum = 0;
#pragma GCC unroll 4
    for (int index = 0; index < HOP; index += 2) {
        const int32_t pair = ossicle_load32(samples + index);
        ossicle_store32(kept + index, pair);
        sum = ossicle_smlad(pair, 0x00010001, sum);
    }
    stft->sums[channel][stft->newest] = sum;
}

/* The frame that ended `delay` hops ago. */
typedef struct {
    const int16_t *hops[WINDOW_HOPS];
    int32_t sum;
} frame;

static frame recall(const stft_memory *stft, int channel, unsigned delay) {
    frame found = {.sum = 0};
    for (unsigned age = 0; age < WINDOW_HOPS; age++) {
        const unsigned slot = (stft->newest + HISTORY_HOPS - delay - age) % HISTORY_HOPS;
        found.hops[WINDOW_HOPS - 1 - age] = stft->history[channel][slot];
        found.sum += stft->sums[channel][slot];
    }
    return found;
}

/* Takes out the frame's mean, exactly. The window's table makes up for the factor of WINDOW. */
OSSICLE_INLINE float centred(int32_t sample, int32_t sum) { return (float)(sample * WINDOW - sum); }

/* Turns `bin` and BINS - `bin` of a half-size FFT into those of the real frame, and, on conjugates, back. */
OSSICLE_INLINE void untangle(phasor low, phasor high, int bin, phasor *new_low, phasor *new_high) {
    const phasor twiddle = {whole_twiddles[2 * bin], whole_twiddles[2 * bin + 1]};
    const phasor even = plus(low, conjugate(high));
    const phasor odd = times_conjugate((phasor){low.imag + high.imag, high.real - low.real}, twiddle);
    *new_low = plus(even, odd);
    *new_high = (phasor){even.real - odd.real, odd.imag - even.imag};
}

#if PAIRED_FRAMES

static int is_flat(const frame *source) {
    for (int hop = 0; hop < WINDOW_HOPS; hop++) {
        for (int index = 0; index < HOP; index++) {
            if (source->hops[hop][index] != source->hops[0][0]) {
                return 0;
            }
        }
    }
    return 1;
}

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
}

static OSSICLE_NOINLINE void separate(const phasor *restrict both, phasor *restrict first,
                                      phasor *restrict second, float *mean_powers) {
    float first_power = 0, second_power = 0;
#pragma GCC unroll 2
    for (int bin = 1; bin <= BINS; bin++) {
        const phasor low = both[whole_order[bin]], high = both[whole_order[WINDOW - bin]];
        first[bin - 1] = plus(low, conjugate(high));
        second[bin - 1] = (phasor){low.imag + high.imag, high.real - low.real};
        first_power += power_of(first[bin - 1]);
        second_power += power_of(second[bin - 1]);
    }
    mean_powers[0] = first_power / BINS;
    mean_powers[1] = second_power / BINS;
}

/* Fills both of stft->spectra, and gives the mean power of each. */
static void analyse_frames(stft_memory *stft, const frame frames[2], float mean_powers[2]) {
    window_pair(stft->work, &frames[0], &frames[1]);
    transform(stft->work, WINDOW, whole_twiddles);
    separate(stft->work, stft->spectra[0], stft->spectra[1], mean_powers);
    for (int which = 0; which < 2; which++) {
        /* Rounding leaks one signal into the other, 140 dB down, which would give a dead input a phase. */
        if (is_flat(&frames[which])) {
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
}

static float unpack(const phasor *restrict packed, phasor *restrict spectrum) {
    const float top = 2 * (packed[0].real - packed[0].imag);
    float total = 0;
#pragma GCC unroll 2
    for (int bin = 1; bin <= BINS / 2; bin++) {
        phasor low, high;
        untangle(packed[half_order[bin]], packed[half_order[BINS - bin]], bin, &low, &high);
        spectrum[bin - 1] = low;
        spectrum[BINS - bin - 1] = high;
        total += power_of(low) + power_of(high);
    }
    spectrum[BINS - 1] = (phasor){top, 0};
    return (total - power_of(spectrum[BINS / 2 - 1]) + top * top) / BINS;
}

/* Fills stft->spectra[0], and gives its mean power. */
static void analyse_frames(stft_memory *stft, const frame frames[1], float mean_powers[1]) {
    window_alone(stft->work, &frames[0]);
    transform(stft->work, BINS, half_twiddles);
    mean_powers[0] = unpack(stft->work, stft->spectra[0]);
}

#endif

static void pack(const phasor *restrict spectrum, phasor *restrict packed) {
    packed[0] = (phasor){spectrum[BINS - 1].real, spectrum[BINS - 1].real};
#pragma GCC unroll 2
    for (int bin = 1; bin <= BINS / 2; bin++) {
        phasor low, high;
        untangle(conjugate(spectrum[bin - 1]), conjugate(spectrum[BINS - bin - 1]), bin, &low, &high);
        packed[bin] = low;
        packed[BINS - bin] = high;
    }
}

/* Samples 2 * pair and 2 * pair + 1 of the frame. The window's table negates the odd ones, which makes a
 * forward FFT of conjugates an inverse one. */
OSSICLE_INLINE phasor windowed_pair(const phasor *samples, int pair) {
    const phasor both = samples[half_order[pair]];
    return (phasor){both.real * synthesis_window[2 * pair], both.imag * synthesis_window[2 * pair + 1]};
}

static void overlap_add(const phasor *restrict samples, phasor *restrict overlap, int16_t *restrict out) {
#pragma GCC unroll 2
    for (int pair = 0; pair < HOP / 2; pair++) {
        const phasor finished = plus(overlap[pair], windowed_pair(samples, pair));
        out[2 * pair] = to_int16(finished.real);
        out[2 * pair + 1] = to_int16(finished.imag);
        for (int later = pair + HOP / 2; later < BINS - HOP / 2; later += HOP / 2) {
            overlap[later - HOP / 2] = plus(overlap[later], windowed_pair(samples, later));
        }
        overlap[pair + BINS - HOP] = windowed_pair(samples, pair + BINS - HOP / 2);
    }
}

static void synthesise_hop(stft_memory *stft, const phasor *spectrum, int16_t *out) {
    pack(spectrum, stft->work);
    transform(stft->work, BINS, half_twiddles);
    overlap_add(stft->work, stft->overlap, out);
}

#endif
