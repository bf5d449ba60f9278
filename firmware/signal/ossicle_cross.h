/* The C twin of frontends/cross.py: the sensor is turned into the microphone's phase, and the two are mixed.
 */
#ifndef OSSICLE_CROSS_H
#define OSSICLE_CROSS_H

#include "ossicle_level.h"
#include "ossicle_stft.h"

enum { BODY, MIC, PLAYED_FRAME = BODY };
enum {
    MIC_LOG,
    BODY_LOG,
    DEVIATION_REAL,
    DEVIATION_IMAG,
    PATH_GAIN,
    COHERENCE,
    CONTINUITY,
    STEADINESS,
    FEATURES
};
enum { MIC_GAIN, BODY_GAIN, TRUST_IN_RECENT, OUTPUTS };

OSSICLE_INLINE phasor unit(phasor z) { return scaled(z, inverse_root(power_of(z) + UNIT_EPSILON)); }
OSSICLE_INLINE int16_t to_feature(float value) { return to_int16(value * (1 / INPUT0_SCALE)); }

/* Updates one position's running spectra, weighted by the inverse of its noise. */
OSSICLE_INLINE void follow(bin_memory *restrict bin, float body_power, float mic_power, phasor cross,
                           float least_noise, log_reference reference, int16_t *restrict features) {
    const float noise = mic_power + (WEIGHT_BODY_SHARE * body_power + least_noise);
    const float share = (1 - PATH_DECAY) * reciprocal(noise);
    bin->phase = scaled(cross, inverse_root(body_power * mic_power + UNIT_EPSILON));
    bin->path = plus(scaled(bin->path, PATH_DECAY), scaled(cross, share));
    bin->body_mean = PATH_DECAY * bin->body_mean + share * body_power;
    bin->mic_mean = PATH_DECAY * bin->mic_mean + share * mic_power;
    features[MIC_LOG] = to_log(mic_power, reference, INPUT0_SCALE);
    features[BODY_LOG] = to_log(body_power, reference, INPUT0_SCALE);
}

static OSSICLE_NOINLINE void follow_path(const phasor *restrict body, const phasor *restrict mic, float level,
                                         bin_memory *restrict bins, int16_t *restrict features) {
    const log_reference reference = relative_to(level);
    const float least_noise = WEIGHT_LEVEL_SHARE * level;
    bin_memory *bin = bins;
    for (; bin != bins + FINE_BINS; bin++, body++, mic++, features += FEATURES) {
        follow(bin, power_of(*body), power_of(*mic), times_conjugate(*mic, *body), least_noise, reference,
               features);
    }
#if POOLED_BINS
    for (; bin != bins + POSITIONS; bin++, features += FEATURES) {
        const float share = 1.0f / POOLED_BINS;
        float body_power = 0, mic_power = 0;
        phasor cross = {0, 0};
        for (const phasor *end = body + POOLED_BINS; body != end; body++, mic++) {
            body_power += power_of(*body);
            mic_power += power_of(*mic);
            cross = plus(cross, times_conjugate(*mic, *body));
        }
        follow(bin, share * body_power, share * mic_power, scaled(cross, share), least_noise, reference,
               features);
    }
#endif
}

/* Gives a check on the means, which reach the output only as integers. */
static OSSICLE_NOINLINE float describe_path(bin_memory *restrict bins, int16_t *restrict features) {
    float check = 0;
    for (bin_memory *bin = bins; bin != bins + POSITIONS; bin++, features += FEATURES) {
        const float body_mean = bin->body_mean + PATH_PRIOR, mic_mean = bin->mic_mean + PATH_PRIOR;
        const float path_power = power_of(bin->path);
        const phasor phase = bin->phase, earlier = bin->recent;
        bin->rotation = unit((phasor){bin->path.real + PATH_PRIOR, bin->path.imag});
        bin->recent = plus(scaled(earlier, RECENT_DECAY), scaled(phase, 1 - RECENT_DECAY));
        const phasor deviation = times_conjugate(phase, bin->rotation);
        features[DEVIATION_REAL] = to_feature(deviation.real);
        features[DEVIATION_IMAG] = to_feature(deviation.imag);
        features[PATH_GAIN] = to_log(path_power, relative_to(body_mean * body_mean), INPUT0_SCALE);
        features[COHERENCE] = to_feature(path_power * inverse_root(path_power * (body_mean * mic_mean)));
        features[CONTINUITY] = to_feature(times_conjugate(phase, earlier).real);
        features[STEADINESS] = to_feature(power_of(bin->recent));
        check += path_power * (body_mean * mic_mean);
    }
    return check;
}

static float describe(front_end_memory *memory, stft_memory *stft, const float *mean_powers,
                      int16_t *const *inputs) {
    const float level = track_level(&memory->averages, mean_powers[BODY], mean_powers[MIC]);
    follow_path(stft->spectra[BODY], stft->spectra[MIC], level, memory->bins, inputs[0]);
    return level + memory->averages.powers + describe_path(memory->bins, inputs[0]);
}

/* The table spans -16 to 16 in 256 steps. Each word is a value in its top half and a rise in its bottom. */
OSSICLE_INLINE float sigmoid(int32_t output) {
    const int32_t place = ossicle_ssat(ossicle_smulwb(FIXED(OUTPUT_SCALE * 0x1p34), output), 23);
    const int32_t step = (sigmoid_steps + 128)[place >> 15];
    return (float)(ossicle_smulbb(step, place & 0x7FFF) + (ossicle_top(step) << 15)) * 0x1p-30f;
}

static OSSICLE_NOINLINE void decode_gains(const int16_t *restrict output, float *restrict gains) {
    const int32_t ceiling = FIXED(LOG_GAIN_CEILING / (double)OUTPUT_SCALE);
    for (const float *end = gains + POSITIONS * OUTPUTS; gains != end; gains += OUTPUTS, output += OUTPUTS) {
        const int32_t body_gain = output[BODY_GAIN] < ceiling ? output[BODY_GAIN] : ceiling;
        gains[MIC_GAIN] = sigmoid(output[MIC_GAIN]);
        gains[BODY_GAIN] = biased_exp2(BITS_OF_ONE + TO_OCTAVES(body_gain, OUTPUT_SCALE));
        gains[TRUST_IN_RECENT] = sigmoid(output[TRUST_IN_RECENT]);
    }
}

/* What a position's bins of the sensor are multiplied by. */
OSSICLE_INLINE phasor body_factor(const bin_memory *bin, const float *gain) {
    const phasor turn = plus(bin->rotation, scaled(minus(bin->recent, bin->rotation), gain[TRUST_IN_RECENT]));
    return scaled(turn, gain[BODY_GAIN] * inverse_root(power_of(turn) + UNIT_EPSILON));
}

static OSSICLE_NOINLINE void mix(phasor *restrict body, const phasor *restrict mic,
                                 const bin_memory *restrict bins, const float *restrict gains) {
    const bin_memory *bin = bins;
    for (; bin != bins + FINE_BINS; bin += 4, body += 4, mic += 4, gains += 4 * OUTPUTS) {
        phasor factors[4], mixed[4];
        EACH_OF(4) { factors[lane] = body_factor(bin + lane, gains + lane * OUTPUTS); }
        EACH_OF(4) {
            mixed[lane] =
                plus(scaled(mic[lane], gains[lane * OUTPUTS + MIC_GAIN]), times(factors[lane], body[lane]));
        }
        EACH_OF(4) { body[lane] = mixed[lane]; }
    }
    for (; bin != bins + POSITIONS; bin++, gains += OUTPUTS) {
        const phasor factor = body_factor(bin, gains);
        for (const phasor *end = mic + POOLED_BINS; mic != end; body++, mic++) {
            *body = plus(scaled(*mic, gains[MIC_GAIN]), times(factor, *body));
        }
    }
}

static void shape(const front_end_memory *memory, stft_memory *stft, const void *const *outputs) {
    float *gains = &stft->work->real;
    decode_gains(outputs[0], gains);
    mix(stft->spectra[BODY], stft->spectra[MIC], memory->bins, gains);
}

#endif
