/* The C twin of frontends/cues.py: both log spectra, voice activity and the harmonic mask. */
#ifndef OSSICLE_CUES_H
#define OSSICLE_CUES_H

#include "ossicle_level.h"
#include "ossicle_stft.h"

enum { BODY, MIC, PLAYED_FRAME = BODY };

static OSSICLE_NOINLINE void write_log_spectra(const phasor *restrict body, const phasor *restrict mic,
                                               float level, float *restrict body_powers,
                                               int16_t *restrict features) {
    const log_reference reference = relative_to(spread(level));
#pragma GCC unroll 2
    for (int bin = 0; bin < BINS; bin += LANES) {
        const floats body_power = power_of(load(body + bin));
        store(body_powers + bin, body_power);
        put(features + 2 * bin, counted(0, 2), to_log(power_of(load(mic + bin)), reference, INPUT0_SCALE));
        put(features + 2 * bin + 1, counted(0, 2), to_log(body_power, reference, INPUT0_SCALE));
    }
}

/* The noise floor follows the quietest frames, and otherwise creeps upwards. */
static int is_active(front_end_memory *memory, float frame_power) {
    if (memory->hops_heard < PARTIAL_HOPS) {
        memory->hops_heard++;
        memory->noise_floor = FLOOR_START;
    } else {
        const float risen = memory->noise_floor * FLOOR_RISE, heard = frame_power + FLOOR_MINIMUM;
        memory->noise_floor = risen < heard ? risen : heard;
    }
    return frame_power > ACTIVITY_RATIO * memory->noise_floor;
}

/* The lowest of the strongest bins. Powers are never negative, so their bits order as they do. */
static int find_pitch(const float *powers) {
    int32_t strongest[STRONGEST_BINS] = {0};
    for (int bin = 0; bin < BINS; bin++) {
        const int32_t power = ossicle_load32(powers + bin);
        if (power > strongest[0]) {
            int place = 0;
            for (; place + 1 < STRONGEST_BINS && power > strongest[place + 1]; place++) {
                strongest[place] = strongest[place + 1];
            }
            strongest[place] = power;
        }
    }
    int pitch = 1;
    while (ossicle_load32(powers + pitch - 1) < strongest[0]) {
        pitch++;
    }
    return pitch > LOWEST_PITCH_BIN ? pitch : LOWEST_PITCH_BIN;
}

/* Paints from the foot of each peak to its top, so that the nearest harmonic wins. */
static void paint_harmonics(int16_t *mask, int pitch) {
    for (int distance = MASK_REACH_BINS - 1; distance >= 0; distance--) {
        const float height = 1 - (1 - MASK_FLOOR) / MASK_REACH_BINS * (float)distance;
        const int16_t value = to_int16(height * (1 / INPUT1_SCALE));
        for (int bin = pitch - distance; bin <= BINS; bin += pitch) {
            mask[bin - 1] = value;
        }
        for (int bin = pitch + distance; bin <= BINS; bin += pitch) {
            mask[bin - 1] = value;
        }
    }
}

static float describe(front_end_memory *memory, stft_memory *stft, const float *mean_powers,
                      int16_t *const *inputs) {
    float *body_powers = &stft->work->real;
    memory->level = track_level(&memory->averages, mean_powers[BODY], mean_powers[MIC]);
    write_log_spectra(stft->spectra[BODY], stft->spectra[MIC], memory->level, body_powers, inputs[0]);
    const int32_t floor = (int32_t)(0x10001u * (uint32_t)to_int16(MASK_FLOOR / INPUT1_SCALE));
#pragma GCC unroll 4
    for (int bin = 0; bin < BINS; bin += 2) {
        ossicle_store32(inputs[1] + bin, floor);
    }
    const int active = is_active(memory, mean_powers[BODY]);
    if (active) {
        paint_harmonics(inputs[1], find_pitch(body_powers));
    }
    inputs[2][0] = active ? to_int16(1 / INPUT2_SCALE) : 0;
    return memory->level + memory->averages.powers + memory->noise_floor;
}

/* The predicted magnitude takes the microphone's phase; the gain that does it is found in octaves. */
static OSSICLE_NOINLINE void impose_magnitudes(phasor *restrict body, const phasor *restrict mic,
                                               const int16_t *restrict output, float level) {
    const octaves root_level = BITS_OF_ONE + biased_log2(level) / 2;
    for (const phasor *end = body + BINS; body != end; body += 4, mic += 4, output += 4) {
        phasors carriers[4];
        floats gains[4];
        EACH_OF(AT_ONCE(4)) {
            carriers[lane] = plus(load(mic + lane), scaled(load(body + lane), spread(BODY_PHASE_SHARE)));
        }
        EACH_OF(AT_ONCE(4)) {
            const words own = biased_log2(power_of(carriers[lane]) + UNIT_EPSILON) >> 1;
            gains[lane] = biased_exp2(magnitude_from_log(load(output + lane)) - own + root_level);
        }
        EACH_OF(AT_ONCE(4)) { store(body + lane, scaled(carriers[lane], gains[lane])); }
    }
}

static void shape(const front_end_memory *memory, stft_memory *stft, const void *const *outputs) {
    impose_magnitudes(stft->spectra[BODY], stft->spectra[MIC], outputs[0], memory->level);
}

#endif
