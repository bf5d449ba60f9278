/* The C twin of frontends/mel.py: log-mels and MFCCs in, and out a gain for each mel, or else the mel
 * pseudo-inverse with the sensor's phase.
 *
 * A bin lies under two neighbouring triangles, so the filter bank is two weights a bin, and its
 * pseudo-inverse is a tridiagonal solve followed by the same weights. */
#ifndef OSSICLE_MEL_H
#define OSSICLE_MEL_H

#include "ossicle_level.h"
#include "ossicle_stft.h"

/* With look-ahead, the MFCCs come from the present frame and all else from the delayed one. */
enum { PRESENT, DELAYED = PAIRED_FRAMES, PLAYED_FRAME = DELAYED };

/* Gives the mean power that was heard. Unless it is to be corrected, `spectrum` keeps only its phases. */
static OSSICLE_NOINLINE float gather_mels(phasor *restrict spectrum, float *restrict mels) {
    memset(mels, 0, MELS * sizeof *mels);
    floats total = spread(0);
    for (int first = 0; first < HEARD_BINS; first += 4) {
        float inverses[4], magnitudes[4];
        EACH_OF(AT_ONCE(4)) {
            const floats power = power_of(load(spectrum + first + lane));
            const floats inverse = inverse_root(power + UNIT_EPSILON);
            store(inverses + lane, inverse);
            store(magnitudes + lane, power * inverse);
            total += power;
        }
        EACH_OF(4) {
            const int bin = first + lane;
            float *pair = mels + lower_mels[bin];
            if (!CORRECTS) {
                spectrum[bin] = scaled(spectrum[bin], inverses[lane]);
            }
            pair[0] += magnitudes[lane] * mel_weights[2 * bin];
            pair[1] += magnitudes[lane] * mel_weights[2 * bin + 1];
        }
    }
    return total_of(total) / BINS;
}

OSSICLE_INLINE void write_logs(const float *restrict mels, float level, int16_t *restrict logs,
                               double scale) {
    const log_reference reference = relative_to(spread(level));
#pragma GCC unroll 4
    for (int mel = 0; mel < MELS; mel += LANES) {
        store(logs + mel, to_log(load(mels + mel) * load(mels + mel), reference, scale));
    }
}

#if WITH_MFCCS
/* Even cosines are symmetric about the middle mel and odd ones antisymmetric, which halves the work. */
static void write_mfccs(const float *mels, float level, int16_t *restrict mfccs) {
    const double step = 0x1p-12;
    int16_t logs[MELS], folded[2][MELS / 2] OSSICLE_ALIGNED;
    write_logs(mels, level, logs, step);
    for (int mel = 0; mel < MELS / 2; mel++) {
        folded[0][mel] = (int16_t)(logs[mel] + logs[MELS - 1 - mel]);
        folded[1][mel] = (int16_t)(logs[mel] - logs[MELS - 1 - mel]);
    }
    for (int order = 0; order < MFCCS; order++) {
        int32_t sum = 0;
#pragma GCC unroll 20
        for (int mel = 0; mel < MELS / 2; mel += 2) {
            const int32_t cosine_pair = ossicle_load32(cosines + order * (MELS / 2) + mel);
            sum = ossicle_smlad(cosine_pair, ossicle_load32(folded[order & 1] + mel), sum);
        }
        mfccs[order] = to_int16((float)sum * (float)(step * COSINE_STEP / INPUT1_SCALE));
    }
}
#endif

static float describe(front_end_memory *memory, stft_memory *stft, const float *mean_powers,
                      int16_t *const *inputs) {
    (void)mean_powers;
    float *mels = &stft->work->real, check = 0;
    for (int which = PRESENT; which <= DELAYED; which++) {
        memory->level = track_level(&memory->averages[which], gather_mels(stft->spectra[which], mels), 0);
        check += memory->level + memory->averages[which].powers;
#if WITH_MFCCS
        if (which == PRESENT) {
            write_mfccs(mels, memory->level, inputs[1]);
        }
#endif
    }
    write_logs(mels, memory->level, inputs[0], INPUT0_SCALE);
    return check;
}

#if CORRECTS
static OSSICLE_NOINLINE void weigh_mels(const int16_t *restrict output, float level,
                                        float *restrict amounts) {
    (void)level;
    const int32_t most = FIXED(MOST_NEPERS / (double)OUTPUT_SCALE);
#pragma GCC unroll 2
    for (int mel = 0; mel < MELS; mel += LANES) {
        const words fall = at_most(-load(output + mel), most), nepers = at_most(-fall, most);
        store(amounts + mel,
              biased_exp2(BITS_OF_ONE + TO_OCTAVES(nepers, OUTPUT_SCALE)) * load(mel_areas + mel));
    }
}
#else
/* Solves (filters * filters') * amounts = the predicted mel magnitudes. */
static OSSICLE_NOINLINE void weigh_mels(const int16_t *restrict output, float level,
                                        float *restrict amounts) {
    const octaves root_level = (BITS_OF_ONE + biased_log2(level)) / 2;
    float carried = 0;
    for (int first = 0; first < MELS; first += 4) {
        float wanted[4];
        EACH_OF(AT_ONCE(4)) {
            store(wanted + lane, biased_exp2(magnitude_from_log(load(output + first + lane)) + root_level));
        }
        EACH_OF(4) {
            carried = wanted[lane] - mel_couplings[first + lane] * carried;
            amounts[first + lane] = carried * mel_pivots[first + lane];
        }
    }
    carried = amounts[MELS - 1];
    for (int mel = MELS - 2; mel >= 0; mel--) {
        amounts[mel] = carried = amounts[mel] - mel_couplings[mel + 1] * carried;
    }
}
#endif

/* From the top down, since a bin borrows its phase only from below. */
static OSSICLE_NOINLINE void impose_magnitudes(phasor *restrict spectrum, const float *restrict amounts) {
    for (int first = BINS - 4; first >= 0; first -= 4) {
        phasors imposed[4];
        EACH_OF(AT_ONCE(4)) {
            const int bin = first + lane;
            const words lower = look_up(lower_mels + bin, counted(0, 1));
            const phasors weights = load_pairs(mel_weights + 2 * bin);
            const floats amount =
                look_up(amounts, lower) * weights.real + look_up(amounts + 1, lower) * weights.imag;
            imposed[lane] = scaled(BINS_FROM(spectrum, phase_bins, bin, 1), not_negative(amount));
        }
        EACH_OF(AT_ONCE(4)) { store(spectrum + first + lane, imposed[lane]); }
    }
}

static void shape(const front_end_memory *memory, stft_memory *stft, const void *const *outputs) {
    float *amounts = &stft->work->real;
    weigh_mels(outputs[0], memory->level, amounts);
    impose_magnitudes(stft->spectra[DELAYED], amounts);
}

#endif
