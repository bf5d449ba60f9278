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

OSSICLE_INLINE phasors centred_pairs(const int16_t *samples, int32_t sum) {
    return sample_pairs(samples, WINDOW, -sum);
}

/* A table of floats, two at a time. */
OSSICLE_INLINE phasors load_pairs(const float *table) { return load((const phasor *)table); }

/* Makes the FFT's input of the windowed samples that end at `end`: without the LEAD, and filled with zeros.
 */
OSSICLE_INLINE void pad(phasor *end, int samples_a_value) {
    if (LEAD) {
        phasor *start = end - WINDOW / samples_a_value;
        memmove(start, start + LEAD / samples_a_value, (WINDOW - LEAD) / samples_a_value * sizeof *start);
    }
    for (int index = -LEAD / samples_a_value; index < (FFT_SIZE - WINDOW) / samples_a_value; index++) {
        end[index] = (phasor){0, 0};
    }
}

/* Turns `bin` and BINS - `bin` of a half-size FFT into those of the real frame, and, on conjugates, back. */
OSSICLE_INLINE void untangle(phasors low, phasors high, int bin, phasors *new_low, phasors *new_high) {
    const phasors even = plus(low, conjugate(high)), gap = {low.imag + high.imag, high.real - low.real};
    const phasors by = {load(sines + FFT_SIZE / 4 + bin), load(sines + bin)}, odd = times_conjugate(gap, by);
    *new_low = plus(even, odd);
    *new_high = (phasors){even.real - odd.real, odd.imag - even.imag};
}

/* An FFT's bins from `first`, upwards or downwards. */
#define BINS_FROM(values, order, first, step) look_up(values, look_up((order) + (first), counted(0, step)))

OSSICLE_INLINE void unpack(const phasor *restrict packed, phasor *restrict spectrum) {
    const float top = 2 * (packed[0].real - packed[0].imag);
#pragma GCC unroll 2
    for (int bin = 1; bin <= BINS / 2; bin += LANES) {
        phasors low, high;
        untangle(BINS_FROM(packed, half_order, bin, 1), BINS_FROM(packed, half_order, BINS - bin, -1), bin,
                 &low, &high);
        store(spectrum + bin - 1, low);
        put(spectrum + BINS - bin - 1, counted(0, -1), high);
    }
    spectrum[BINS - 1] = (phasor){top, KEEPS_DC ? 2 * (packed[0].real + packed[0].imag) : 0};
}

#if PAIRED_FRAMES

#define PAIRS_AT_ONCE AT_ONCE(HOP % 4 ? 1 : 2)

static OSSICLE_NOINLINE void window_pair(phasor *restrict windowed, const frame *first, const frame *second) {
    const int32_t first_sum = first->sum, second_sum = second->sum;
    const float *window = analysis_window;
    for (int hop = 0; hop < WINDOW_HOPS; hop++) {
        const int16_t *real = first->hops[hop], *imag = second->hops[hop];
        for (const int16_t *end = real + HOP; real != end;) {
            phasors reals[2], imags[2];
            EACH_OF(PAIRS_AT_ONCE) {
                const phasors taper = load_pairs(window + 2 * lane);
                reals[lane] = by_parts(centred_pairs(real + 2 * lane, first_sum), taper);
                imags[lane] = by_parts(centred_pairs(imag + 2 * lane, second_sum), taper);
            }
            EACH_OF(PAIRS_AT_ONCE) {
                put(windowed + 2 * lane, counted(0, 2), (phasors){reals[lane].real, imags[lane].real});
                put(windowed + 2 * lane + 1, counted(0, 2), (phasors){reals[lane].imag, imags[lane].imag});
            }
            const int taken = 2 * PAIRS_AT_ONCE * LANES;
            real += taken, imag += taken, window += taken, windowed += taken;
        }
    }
    pad(windowed, 1);
}

OSSICLE_INLINE floats unfused_power(phasors z) {
#if LANES == 1
    return unfused(z.real * z.real) + unfused(z.imag * z.imag);
#else
    return power_of(z);
#endif
}

static OSSICLE_NOINLINE void separate(const phasor *restrict both, phasor *restrict first,
                                      phasor *restrict second, float *mean_powers) {
    floats first_power = spread(0), second_power = spread(0);
#pragma GCC unroll 2
    for (int bin = 1; bin <= BINS; bin += LANES) {
        const phasors low = BINS_FROM(both, whole_order, bin, 1);
        const phasors high = BINS_FROM(both, whole_order, FFT_SIZE - bin, -1);
        const phasors one = plus(low, conjugate(high)), other = {low.imag + high.imag, high.real - low.real};
        store(first + bin - 1, one);
        store(second + bin - 1, other);
        first_power += unfused_power(one);
        second_power += unfused_power(other);
    }
    if (KEEPS_DC) {
        first[BINS - 1].imag = 2 * both[0].real;
        second[BINS - 1].imag = 2 * both[0].imag;
    }
    mean_powers[0] = total_of(first_power) / BINS;
    mean_powers[1] = total_of(second_power) / BINS;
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
        for (int index = 0; index < HOP; index += 2 * LANES, window += 2 * LANES, windowed += LANES) {
            store(windowed, by_parts(centred_pairs(samples + index, sum), load_pairs(window)));
        }
    }
    pad(windowed, 2);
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
    for (int bin = 1; bin <= BINS / 2; bin += LANES) {
        phasors low = load(spectrum + bin - 1), high = look_up(spectrum + BINS - bin - 1, counted(0, -1));
        untangle(conjugate(low), conjugate(high), bin, &low, &high);
        store(packed + bin, low);
        put(packed + BINS - bin, counted(0, -1), high);
    }
}

#if SHARED_WINDOW
#define synthesis_window analysis_window
#endif
#if !LEAD
#define played_order (half_order + (WINDOW - PLAYED) / 2)
#endif

/* Samples 2 * pair and 2 * pair + 1 of what a frame plays. */
OSSICLE_INLINE phasors windowed_pair(const phasor *samples, int pair) {
    const phasors both = BINS_FROM(samples, played_order, pair, 1);
    return by_parts(both, load_pairs(synthesis_window + 2 * pair));
}

/* Negating the odd samples makes a forward FFT of conjugates an inverse one. */
static OSSICLE_NOINLINE float overlap_add(const phasor *restrict samples, phasor *restrict overlap,
                                          int16_t *restrict out) {
    floats total = spread(0);
#pragma GCC unroll 2
    for (int pair = 0; pair < HOP / 2; pair += LANES) {
        const phasors newest = windowed_pair(samples, pair);
        const phasors finished = PLAYED > HOP ? plus(load(overlap + pair), newest) : newest;
        put(out + 2 * pair, counted(0, 2), to_int16(finished.real * SYNTHESIS_SCALE));
        put(out + 2 * pair + 1, counted(0, 2), to_int16(finished.imag * -SYNTHESIS_SCALE));
        total += finished.real * finished.imag;
#if PLAYED > HOP
        for (int later = pair + HOP / 2; later < (PLAYED - HOP) / 2; later += HOP / 2) {
            store(overlap + later - HOP / 2, plus(load(overlap + later), windowed_pair(samples, later)));
        }
        store(overlap + pair + PLAYED / 2 - HOP, windowed_pair(samples, pair + (PLAYED - HOP) / 2));
#endif
    }
    return total_of(total);
}

/* Gives a check: a number that is finite only if every sample was. */
static float synthesise_hop(stft_memory *stft, const phasor *spectrum, int16_t *out) {
    pack(spectrum, stft->work);
    transform_half(stft->work);
    return overlap_add(stft->work, stft->overlap, out);
}

#endif
