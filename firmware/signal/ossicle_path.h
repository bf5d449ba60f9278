/* The path that every model's audio takes: transform, health of the inputs, front end, inverse, guard.
 *
 * The including file supplies a front end's two steps. `describe` writes the network's inputs. `shape` turns
 * its outputs into the spectrum to play, in stft.spectra[PLAYED_FRAME]. */
#ifndef OSSICLE_PATH_H
#define OSSICLE_PATH_H

#include "ossicle_guard.h"
#include "ossicle_health.h"
#include "ossicle_stft.h"

#define LAST_CHANNEL (CHANNELS - 1)

OSSICLE_INLINE int sensor_is_absent(const signal_memory *signal) {
    return CHANNELS > 1 && signal->monitor.inputs[OSSICLE_BODY].absent;
}

/* An absent sensor becomes the silence that training gave the network in its place. */
static void watch_inputs(signal_memory *signal, float *mean_powers) {
    ossicle_monitor *monitor = &signal->monitor;
    stft_memory *stft = &signal->stft;
    const int was_absent = sensor_is_absent(signal);
    float powers[CHANNELS];
    for (int channel = 0; channel < CHANNELS; channel++) {
        ossicle_listener *input = &monitor->inputs[channel];
        powers[channel] = listen_to(input, stft->spectra[channel], extent_of(stft, channel, 0));
        signal->check += input->smoothed + input->quietest + input->quietest_before;
    }
    if (CHANNELS > 1) {
        signal->check += compare_inputs(monitor, powers[OSSICLE_BODY], powers[LAST_CHANNEL]);
    }
    if (sensor_is_absent(signal) != was_absent) {
        memset(&signal->front_end, 0, sizeof signal->front_end);
    }
    if (sensor_is_absent(signal)) {
        memset(stft->spectra[OSSICLE_BODY], 0, sizeof stft->spectra[OSSICLE_BODY]);
        mean_powers[OSSICLE_BODY] = 0;
    }
}

static void analyse(signal_memory *signal, const int16_t *body, const int16_t *mic, int16_t *const *inputs) {
    stft_memory *stft = &signal->stft;
    float mean_powers[2];
    advance_history(stft);
    remember(stft, 0, HEARS_BODY && USES_SENSOR ? body : mic);
    if (CHANNELS > 1) {
        remember(stft, LAST_CHANNEL, mic);
    }
#if KEEPS_DC
    signal->check += follow_offsets(&signal->front_end, stft);
    const frame frames[] = {recall_plain(&signal->front_end, stft, 0, 0),
                            recall_plain(&signal->front_end, stft, LAST_CHANNEL, LOOKAHEAD_HOPS)};
#else
    const frame frames[] = {recall(stft, 0, 0), recall(stft, LAST_CHANNEL, LOOKAHEAD_HOPS)};
#endif
    analyse_frames(stft, frames, mean_powers);
    OSSICLE_STAGE_DONE(0);

    guard_hear(&signal->guard, extent_of(stft, 0, LOOKAHEAD_HOPS),
               extent_of(stft, LAST_CHANNEL, LOOKAHEAD_HOPS));
    watch_inputs(signal, mean_powers);
    signal->check += describe(&signal->front_end, stft, mean_powers, inputs);
}

static OSSICLE_NOINLINE void blend(phasor *spectrum, float share, const phasor *other, float other_share) {
    for (int bin = 0; bin < BINS; bin += LANES) {
        const phasors added = scaled(load(other + bin), spread(other_share));
        store(spectrum + bin, plus(scaled(load(spectrum + bin), spread(share)), added));
    }
}

/* `least_raw` is the share of the microphone that always passes.
 * Gives 0, and silence, if NaN or infinity has got into the state. The caller must then reset it. */
static int synthesise(signal_memory *signal, const void *const *outputs, float least_raw, int16_t *out) {
    stft_memory *stft = &signal->stft;
    phasor *played = stft->spectra[PLAYED_FRAME];
    shape(&signal->front_end, stft, outputs);
    if (HEARS_MIC) {
        /* However a network was trained, it neither mutes the wearer nor passes a bystander. */
        const int absent = sensor_is_absent(signal), bystander = signal->monitor.hears_bystander && !absent;
        const float raw = absent ? LARGER(RAW_MIC_SHARE, least_raw) : least_raw;
        if (raw > 0 || bystander) {
            blend(played, (bystander ? BYSTANDER_GAIN : 1) * (1 - raw), stft->spectra[RAW_FRAME], raw);
        }
    }
    const float check = signal->check + synthesise_hop(stft, played, out);
    signal->check = 0;
    if (is_finite(check + guard_output(&signal->guard, out))) {
        return 1;
    }
    memset(out, 0, HOP * sizeof *out);
    return 0;
}

#endif
