/* The C twin of frontends/plain.py: the textbook STFT round a user's own network, in that network's layout
 * and number types. Bins count from DC here. */
#ifndef OSSICLE_PLAIN_H
#define OSSICLE_PLAIN_H

#include "ossicle_health.h"
#include "ossicle_stft.h"

enum { AS_SPECTRUM, AS_MAGNITUDE, AS_LOG_POWER, AS_MEL, AS_WAVEFORM, AS_MASK, AS_COMPLEX_MASK };
enum { PLAYED_FRAME = !RAW_FRAME };
enum { TENSOR, START, STRIDE, PLANE_FIELDS };

/* Speech has no mean to speak of, and reaches the network untouched. Gravity on a sensor does not.
 * Gives a check on its own state. */
static float follow_offsets(front_end_memory *memory, const stft_memory *stft) {
    float check = 0;
    for (int channel = 0; channel < CHANNELS; channel++) {
        const ossicle_extent *hop = extent_of(stft, channel, 0);
        include(&memory->offsets[channel].mean, (float)hop->sum * (1.0f / HOP), OFFSET_DECAY);
        include(&memory->offsets[channel].variance, hop->variance, OFFSET_DECAY);
        const float mean = mean_of(memory->offsets[channel].mean), evidence = (mean * mean) * (mean * mean);
        const float doubt = OFFSET_SHARE * mean_of(memory->offsets[channel].variance);
        memory->offsets[channel].steps = to_int16(mean * evidence / (evidence + doubt * doubt + 1));
        check +=
            mean + doubt + memory->offsets[channel].mean.weight + memory->offsets[channel].variance.weight;
    }
    return check;
}

/* As `recall`, to be centred on the input's offset rather than on the frame's own mean. */
static frame recall_plain(const front_end_memory *memory, const stft_memory *stft, int channel,
                          unsigned delay) {
    frame found = recall(stft, channel, delay);
    found.sum = WINDOW * memory->offsets[channel].steps;
    return found;
}

OSSICLE_INLINE phasor bin_of(const phasor *spectrum, int bin) {
    const phasor ends = spectrum[BINS - 1];
    return bin == 0 ? (phasor){ends.imag, 0} : bin == BINS ? (phasor){ends.real, 0} : spectrum[bin - 1];
}

OSSICLE_INLINE INPUT_NUMBER as_input(float steps) {
    const int32_t lowest = (INPUT_NUMBER)-1 < 0 ? -128 : 0, whole = to_int16(steps);
    if ((INPUT_NUMBER)0.5f == 0 && sizeof(INPUT_NUMBER) == sizeof(int32_t)) {
        const float nearest = steps + (steps < 0 ? -0.5f : 0.5f);
        return (INPUT_NUMBER)(nearest > -0x1p30f ? SMALLER(nearest, 0x1p30f) : -0x1p30f);
    }
    return sizeof(INPUT_NUMBER) == sizeof(float) ? (INPUT_NUMBER)steps
           : sizeof(INPUT_NUMBER) == 2           ? (INPUT_NUMBER)whole
                                                 : (INPUT_NUMBER)SMALLER(LARGER(whole, lowest), lowest + 255);
}

static OSSICLE_NOINLINE void write_plane(const float *values, float gain, int plane, int16_t *const *inputs) {
    static const float scales[] = INPUT_SCALES, zero_points[] = INPUT_ZERO_POINTS;
    const int32_t *place = input_planes + PLANE_FIELDS * plane, stride = place[STRIDE];
    const float factor = gain / scales[place[TENSOR]], zero = zero_points[place[TENSOR]];
    INPUT_NUMBER *input = (INPUT_NUMBER *)(void *)inputs[place[TENSOR]] + place[START];
    for (int index = 0; index < INPUT_LENGTH; index++) {
        input[index * stride] = as_input(values[index] * factor + zero);
    }
}

/* One step of Newton's makes the table's root good to a millionth. */
OSSICLE_INLINE float root_of(float power) {
    const float inverse = inverse_root(power), root = power * inverse;
    return root * (1.5f - 0.5f * root * inverse);
}

OSSICLE_INLINE float octaves_of(float power) {
    const octaves above_one =
        biased_log2(power * (SPECTRUM_GAIN * SPECTRUM_GAIN) + POWER_FLOOR) - BITS_OF_ONE;
    return (float)above_one * (1.0f / OCTAVE);
}

static void describe_frame(const frame *source, int is_silent, int channel, float *values,
                           int16_t *const *inputs) {
    for (int index = LEAD; index < WINDOW; index++) {
        values[index - LEAD] =
            centred(source->hops[index / HOP][index % HOP], source->sum) * analysis_window[index];
    }
    write_plane(values, is_silent ? 0 : 2 * SPECTRUM_GAIN, channel, inputs);
}

static void describe_spectrum(const phasor *spectrum, int channel, float *values, int16_t *const *inputs) {
#if TAKES_MELS
    memset(values, 0, INPUT_LENGTH * sizeof *values);
    for (int bin = 1; bin < BINS; bin++) {
        const float power = power_of(spectrum[bin - 1]);
        values[lower_mels[bin - 1]] += power * mel_weights[2 * bin - 2];
        values[lower_mels[bin - 1] + 1] += power * mel_weights[2 * bin - 1];
    }
    for (int mel = 0; mel < INPUT_LENGTH; mel++) {
        values[mel] = octaves_of(values[mel]);
    }
    write_plane(values, LOG_UNITS_AN_OCTAVE, channel, inputs);
#else
    const int parts = TAKES == AS_SPECTRUM ? 2 : 1;
    for (int part = 0; part < parts; part++) {
        for (int bin = FIRST_BIN; bin < END_BIN; bin++) {
            const phasor value = bin_of(spectrum, bin);
            values[bin - FIRST_BIN] = TAKES == AS_MAGNITUDE   ? root_of(power_of(value))
                                      : TAKES == AS_LOG_POWER ? octaves_of(power_of(value))
                                      : part                  ? value.imag
                                                              : value.real;
        }
        write_plane(values, TAKES == AS_LOG_POWER ? LOG_UNITS_AN_OCTAVE : SPECTRUM_GAIN,
                    parts * channel + part, inputs);
    }
#endif
}

static float describe(front_end_memory *memory, stft_memory *stft, const float *mean_powers,
                      int16_t *const *inputs) {
    for (int channel = 0; channel < CHANNELS; channel++) {
        if (TAKES == AS_WAVEFORM) {
            /* The path gives an absent sensor no power. */
            const frame source = recall_plain(memory, stft, channel, 0);
            describe_frame(&source, CHANNELS > 1 && mean_powers[channel] == 0, channel, &stft->work->real,
                           inputs);
        } else {
            describe_spectrum(stft->spectra[channel], channel, &stft->work->real, inputs);
        }
    }
    return 0;
}

typedef struct {
    const OUTPUT_NUMBER *values;
    int32_t stride;
    float scale, zero_point;
} output_plane;

OSSICLE_INLINE output_plane plane_of(const void *const *outputs, int plane) {
    static const float scales[] = OUTPUT_SCALES, zero_points[] = OUTPUT_ZERO_POINTS;
    const int32_t *place = output_planes + PLANE_FIELDS * plane;
    const OUTPUT_NUMBER *values = outputs[place[TENSOR]];
    return (output_plane){values + place[START], place[STRIDE], scales[place[TENSOR]],
                          zero_points[place[TENSOR]]};
}

OSSICLE_INLINE float value_at(output_plane plane, int index) {
    return ((float)plane.values[index * plane.stride] - plane.zero_point) * plane.scale;
}

OSSICLE_INLINE phasor shaped(output_plane real, output_plane imag, int bin, phasor heard) {
    if (bin < FIRST_BIN || bin >= END_BIN) {
        return (phasor){0, 0};
    }
#if MASKS_BANDS
    const int lower = SMALLER((int)band_places[bin], OUTPUT_LENGTH - 2);
    const float below = value_at(real, lower), above = value_at(imag, lower + 1);
    return scaled(heard, below + (band_places[bin] - (float)lower) * (above - below));
#else
    const phasor made = {value_at(real, bin - FIRST_BIN), value_at(imag, bin - FIRST_BIN)};
    return GIVES == AS_MASK           ? scaled(heard, made.real)
           : GIVES == AS_COMPLEX_MASK ? times(heard, made)
                                      : scaled(made, 1 / SPECTRUM_GAIN);
#endif
}

static void shape(const front_end_memory *memory, stft_memory *stft, const void *const *outputs) {
    const output_plane real = plane_of(outputs, 0);
    const output_plane imag = plane_of(outputs, GIVES == AS_SPECTRUM || GIVES == AS_COMPLEX_MASK);
    const phasor *heard = stft->spectra[RAW_FRAME];
    phasor *played = stft->spectra[PLAYED_FRAME];
    (void)memory;
    if (GIVES == AS_WAVEFORM) {
        /* As a spectrum, it is blended and played like any other. */
        float *samples = &stft->work->real;
        memset(samples, 0, FFT_SIZE * sizeof *samples);
        for (int index = 0; index < OUTPUT_LENGTH; index++) {
            samples[WINDOW - LEAD - OUTPUT_LENGTH + index] = value_at(real, index) * (0.5f * WAVEFORM_GAIN);
        }
        transform_half(stft->work);
        unpack(stft->work, played);
        return;
    }
    for (int bin = 1; bin < BINS; bin++) {
        played[bin - 1] = shaped(real, imag, bin, heard[bin - 1]);
    }
    played[BINS - 1] = (phasor){shaped(real, imag, BINS, bin_of(heard, BINS)).real,
                                shaped(real, imag, 0, bin_of(heard, 0)).real};
}

#endif
