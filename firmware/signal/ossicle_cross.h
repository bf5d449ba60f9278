/* The C twin of frontends/cross.py: the sensor is turned into the microphone's phase, and the two are mixed. */
#ifndef OSSICLE_CROSS_H
#define OSSICLE_CROSS_H

#include "ossicle_level.h"
#include "ossicle_stft.h"

enum { BODY, MIC };
enum { MIC_LOG, BODY_LOG, DEVIATION_REAL, DEVIATION_IMAG, PATH_GAIN, COHERENCE, CONTINUITY, STEADINESS, FEATURES };
enum { MIC_GAIN, BODY_GAIN, TRUST_IN_RECENT, OUTPUTS };

OSSICLE_INLINE phasor unit(phasor z) { return scaled(z, inverse_root(power_of(z) + UNIT_EPSILON)); }
OSSICLE_INLINE int16_t to_feature(float value) { return to_int16(value * (1 / INPUT0_SCALE)); }

/* Updates the running spectra, each bin weighted by the inverse of its noise. */
static void follow_path(const phasor *restrict body, const phasor *restrict mic, float level,
                        bin_memory *restrict bins, int16_t *restrict features) {
    const log_reference reference = relative_to(level);
    const float least_noise = WEIGHT_LEVEL_SHARE * level;
#pragma GCC unroll 2
    for (bin_memory *bin = bins; bin != bins + BINS; bin++, body++, mic++, features += FEATURES) {
        const float body_power = power_of(*body), mic_power = power_of(*mic);
        const float noise = mic_power + (WEIGHT_BODY_SHARE * body_power + least_noise);
        const float share = (1 - PATH_DECAY) * reciprocal(noise);
        const phasor cross = times_conjugate(*mic, *body);
        bin->phase = unit(cross);
        bin->path = plus(scaled(bin->path, PATH_DECAY), scaled(cross, share));
        bin->body_mean = PATH_DECAY * bin->body_mean + share * body_power;
        bin->mic_mean = PATH_DECAY * bin->mic_mean + share * mic_power;
        features[MIC_LOG] = to_log(mic_power, reference, INPUT0_SCALE);
        features[BODY_LOG] = to_log(body_power, reference, INPUT0_SCALE);
    }
}

static void describe_path(bin_memory *restrict bins, int16_t *restrict features) {
#pragma GCC unroll 2
    for (bin_memory *bin = bins; bin != bins + BINS; bin++, features += FEATURES) {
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
    }
}

static void analyse(signal_memory *signal, const int16_t *body, const int16_t *mic, int16_t *const *inputs) {
    stft_memory *stft = &signal->stft;
    float mean_powers[2];
    advance_history(stft);
    remember(stft, BODY, body);
    remember(stft, MIC, mic);
    analyse_frames(stft, (frame[]){recall(stft, BODY, 0), recall(stft, MIC, 0)}, mean_powers);
    OSSICLE_STAGE_DONE(0);

    const float level = track_level(&signal->averages, mean_powers[BODY], mean_powers[MIC]);
    follow_path(stft->spectra[BODY], stft->spectra[MIC], level, signal->bins, inputs[0]);
    describe_path(signal->bins, inputs[0]);
}

OSSICLE_INLINE float sigmoid(int32_t output) {
    return reciprocal(1 + biased_exp2(BITS_OF_ONE - TO_OCTAVES(output, OUTPUT_SCALE)));
}

static void mix(const phasor *restrict body, phasor *restrict mic, const bin_memory *restrict bins,
                const int16_t *restrict output) {
    const int32_t ceiling = FIXED(LOG_GAIN_CEILING / (double)OUTPUT_SCALE);
#pragma GCC unroll 2
    for (const bin_memory *bin = bins; bin != bins + BINS; bin++, body++, mic++, output += OUTPUTS) {
        const phasor drift = scaled(minus(bin->recent, bin->rotation), sigmoid(output[TRUST_IN_RECENT]));
        const phasor turn = plus(bin->rotation, drift);
        const octaves gain = TO_OCTAVES(output[BODY_GAIN] < ceiling ? output[BODY_GAIN] : ceiling, OUTPUT_SCALE);
        const float unit_gain = biased_exp2(BITS_OF_ONE + gain) * inverse_root(power_of(turn) + UNIT_EPSILON);
        *mic = plus(scaled(*mic, sigmoid(output[MIC_GAIN])), scaled(times(turn, *body), unit_gain));
    }
}

static void synthesise(signal_memory *signal, const int16_t *output, int16_t *out) {
    stft_memory *stft = &signal->stft;
    mix(stft->spectra[BODY], stft->spectra[MIC], signal->bins, output);
    synthesise_hop(stft, stft->spectra[MIC], out);
}

#endif
