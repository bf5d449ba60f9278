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

/* What neighbouring positions remember, a lane for each. */
typedef struct {
    phasors path, rotation, phase, recent;
    floats body_mean, mic_mean;
} bin_memory;

typedef char bins_fill_their_state
    [sizeof(bin_memory) * POSITIONS == LANES * sizeof(((front_end_memory *)0)->bins) ? 1 : -1];

typedef struct {
    floats mic, body, trust_in_recent;
} bin_gains;

#define FINE_GROUPS (FINE_BINS / LANES)
#define GROUPS (POSITIONS / LANES)

OSSICLE_INLINE phasors unit(phasors z) { return scaled(z, inverse_root(power_of(z) + UNIT_EPSILON)); }
OSSICLE_INLINE words to_feature(floats value) { return to_int16(value * (1 / INPUT0_SCALE)); }
OSSICLE_INLINE void set_feature(int16_t *feature, words value) { put(feature, counted(0, FEATURES), value); }
OSSICLE_INLINE words output_at(const int16_t *output) { return look_up(output, counted(0, OUTPUTS)); }

/* Updates a position's running spectra, weighted by the inverse of its noise. */
OSSICLE_INLINE void follow(bin_memory *restrict bin, floats body_power, floats mic_power, phasors cross,
                           float least_noise, log_reference reference, int16_t *restrict features) {
    const floats root = inverse_root(mic_power + (WEIGHT_BODY_SHARE * body_power + least_noise));
    const floats share = (1 - PATH_DECAY) * (root * root);
    bin->phase = scaled(cross, inverse_root(body_power * mic_power + UNIT_EPSILON));
    bin->path = plus(scaled(bin->path, spread(PATH_DECAY)), scaled(cross, share));
    bin->body_mean = PATH_DECAY * bin->body_mean + share * body_power;
    bin->mic_mean = PATH_DECAY * bin->mic_mean + share * mic_power;
    set_feature(features + MIC_LOG, to_log(mic_power, reference, INPUT0_SCALE));
    set_feature(features + BODY_LOG, to_log(body_power, reference, INPUT0_SCALE));
}

static OSSICLE_NOINLINE void follow_path(const phasor *restrict body, const phasor *restrict mic, float level,
                                         bin_memory *restrict bins, int16_t *restrict features) {
    const log_reference reference = relative_to(spread(level));
    const float least_noise = WEIGHT_LEVEL_SHARE * level;
    bin_memory *bin = bins;
    for (; bin != bins + FINE_GROUPS; bin++, body += LANES, mic += LANES, features += LANES * FEATURES) {
        const phasors felt = load(body), heard = load(mic);
        follow(bin, power_of(felt), power_of(heard), times_conjugate(heard, felt), least_noise, reference,
               features);
    }
#if POOLED_BINS
    for (; bin != bins + GROUPS; bin++, features += LANES * FEATURES) {
        const floats share = spread(1.0f / POOLED_BINS);
        floats body_power = spread(0), mic_power = spread(0);
        phasors cross = {spread(0), spread(0)};
        for (int index = 0; index < POOLED_BINS; index++) {
            const phasors felt = look_up(body + index, counted(0, POOLED_BINS));
            const phasors heard = look_up(mic + index, counted(0, POOLED_BINS));
            /* Term by term, so that each is one multiply-add. */
            body_power += felt.real * felt.real;
            mic_power += heard.real * heard.real;
            cross = plus(cross, scaled(heard, felt.real));
            body_power += felt.imag * felt.imag;
            mic_power += heard.imag * heard.imag;
            cross.real += heard.imag * felt.imag;
            cross.imag -= heard.real * felt.imag;
        }
        body += LANES * POOLED_BINS;
        mic += LANES * POOLED_BINS;
        follow(bin, share * body_power, share * mic_power, scaled(cross, share), least_noise, reference,
               features);
    }
#endif
}

/* Gives a check on the means, which reach the output only as integers. */
static OSSICLE_NOINLINE float describe_path(bin_memory *restrict bins, int16_t *restrict features) {
    floats check = spread(0);
    for (bin_memory *bin = bins; bin != bins + GROUPS; bin++, features += LANES * FEATURES) {
        const floats body_mean = bin->body_mean + PATH_PRIOR, mic_mean = bin->mic_mean + PATH_PRIOR;
        const floats path_power = power_of(bin->path);
        const phasors phase = bin->phase, earlier = bin->recent;
        bin->rotation = unit((phasors){bin->path.real + PATH_PRIOR, bin->path.imag});
        bin->recent = plus(scaled(earlier, spread(RECENT_DECAY)), scaled(phase, spread(1 - RECENT_DECAY)));
        const phasors deviation = times_conjugate(phase, bin->rotation);
        set_feature(features + DEVIATION_REAL, to_feature(deviation.real));
        set_feature(features + DEVIATION_IMAG, to_feature(deviation.imag));
        set_feature(features + PATH_GAIN,
                    to_log(path_power, relative_to(body_mean * body_mean), INPUT0_SCALE));
        set_feature(features + COHERENCE,
                    to_feature(path_power * inverse_root(path_power * (body_mean * mic_mean))));
        set_feature(features + CONTINUITY, to_feature(times_conjugate(phase, earlier).real));
        set_feature(features + STEADINESS, to_feature(power_of(bin->recent)));
        check += path_power * (body_mean * mic_mean);
    }
    return total_of(check);
}

static float describe(front_end_memory *memory, stft_memory *stft, const float *mean_powers,
                      int16_t *const *inputs) {
    const float level = track_level(&memory->averages, mean_powers[BODY], mean_powers[MIC]);
    bin_memory *bins = (bin_memory *)(void *)memory->bins;
    follow_path(stft->spectra[BODY], stft->spectra[MIC], level, bins, inputs[0]);
    return level + memory->averages.powers + describe_path(bins, inputs[0]);
}

/* The table spans -16 to 16 in 256 steps. Each word is a value in its top half and a rise in its bottom. */
OSSICLE_INLINE floats sigmoid(words output) {
    const words place = saturated(times_bottoms(FIXED(OUTPUT_SCALE * 0x1p34), output), 23);
    const words step = look_up(sigmoid_steps + 128, place >> 15);
    return as_floats(bottoms_product(step, place & 0x7FFF) + (step >> 16 << 15)) * 0x1p-30f;
}

static OSSICLE_NOINLINE void decode_gains(const int16_t *restrict output, bin_gains *restrict gains) {
    const int32_t ceiling = FIXED(LOG_GAIN_CEILING / (double)OUTPUT_SCALE);
    for (const bin_gains *end = gains + GROUPS; gains != end; gains += AT_ONCE(2)) {
        bin_gains found[2];
        EACH_OF(AT_ONCE(2)) {
            const words body_log = at_most(output_at(output + BODY_GAIN), ceiling);
            found[lane].mic = sigmoid(output_at(output + MIC_GAIN));
            found[lane].trust_in_recent = sigmoid(output_at(output + TRUST_IN_RECENT));
            found[lane].body = biased_exp2(BITS_OF_ONE + TO_OCTAVES(body_log, OUTPUT_SCALE));
            output += LANES * OUTPUTS;
        }
        EACH_OF(AT_ONCE(2)) { gains[lane] = found[lane]; }
    }
}

/* What a position's bins of the sensor are multiplied by. */
OSSICLE_INLINE phasors body_factor(const bin_memory *bin, const bin_gains *gain) {
    const phasors turn =
        plus(bin->rotation, scaled(minus(bin->recent, bin->rotation), gain->trust_in_recent));
    return scaled(turn, gain->body * inverse_root(power_of(turn) + UNIT_EPSILON));
}

static OSSICLE_NOINLINE void mix(phasor *restrict body, const phasor *restrict mic,
                                 const bin_memory *restrict bins, const bin_gains *restrict gains) {
    const bin_memory *bin = bins;
    for (; bin != bins + FINE_GROUPS; bin += AT_ONCE(4), gains += AT_ONCE(4), body += 4, mic += 4) {
        phasors factors[4], mixed[4];
        EACH_OF(AT_ONCE(4)) { factors[lane] = body_factor(bin + lane, gains + lane); }
        EACH_OF(AT_ONCE(4)) {
            mixed[lane] =
                plus(scaled(load(mic + lane), gains[lane].mic), times(factors[lane], load(body + lane)));
        }
        EACH_OF(AT_ONCE(4)) { store(body + lane, mixed[lane]); }
    }
#if POOLED_BINS
    for (; bin != bins + GROUPS; bin++, gains++, body += LANES * POOLED_BINS, mic += LANES * POOLED_BINS) {
        const phasors factor = body_factor(bin, gains);
        const words places = counted(0, POOLED_BINS);
        for (int index = 0; index < POOLED_BINS; index++) {
            const phasors felt = look_up(body + index, places), heard = look_up(mic + index, places);
            put(body + index, places, plus(scaled(heard, gains->mic), times(factor, felt)));
        }
    }
#endif
}

static void shape(const front_end_memory *memory, stft_memory *stft, const void *const *outputs) {
    bin_gains *gains = (bin_gains *)(void *)stft->work;
    decode_gains(outputs[0], gains);
    mix(stft->spectra[BODY], stft->spectra[MIC], (const bin_memory *)(const void *)memory->bins, gains);
}

#endif
