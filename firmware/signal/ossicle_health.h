/* Tells whether each input carries speech. frontends/health.py has the rules and their numbers. */
#ifndef OSSICLE_HEALTH_H
#define OSSICLE_HEALTH_H

#include "ossicle_stft.h"

static OSSICLE_NOINLINE void include(ossicle_mean *mean, float value, float decay) {
    mean->sum = decay * mean->sum + value;
    mean->weight = decay * mean->weight + 1;
}

/* Zero before the first value. */
OSSICLE_INLINE float mean_of(ossicle_mean mean) { return mean.sum / (mean.weight + 1e-6f); }

OSSICLE_INLINE float floor_of(const ossicle_listener *input) {
    return SMALLER(input->quietest, input->quietest_before);
}

OSSICLE_INLINE int speaks(const ossicle_listener *input) { return input->run >= SPEECH_HOPS; }

static void follow_floor(ossicle_listener *input, float power, int varies) {
    /* Frames that are partly the silence before a stream would give too low a floor. */
    const int starting = input->age < WINDOW_HOPS;
    input->age += input->age || varies;
    input->smoothed = starting ? power : averaged(input->smoothed, power, SMOOTHING_DECAY);
    if (starting || input->age >= WINDOW_HOPS + FLOOR_BLOCK_HOPS) {
        input->quietest_before = starting ? power : input->quietest;
        input->quietest = input->smoothed;
        input->age = SMALLER(input->age, WINDOW_HOPS);
    }
    input->quietest = SMALLER(input->quietest, input->smoothed);
}

/* Gives the power in the band of a voice. */
static OSSICLE_NOINLINE float listen_to(ossicle_listener *input, const phasor *spectrum,
                                        const ossicle_extent *hop) {
    float power = QUIETEST_FLOOR;
    for (int bin = SPEECH_FIRST_BIN; bin < SPEECH_END_BIN; bin++) {
        power += power_of(spectrum[bin]);
    }
    follow_floor(input, power, hop->highest != hop->lowest);
    /* A click stays in the frame after it has left the newest hop. */
    const int sounds = hop->variance > power * (SUSTAINED_SHARE * 0x1p30f / BINS);
    input->run = sounds && power > SPEECH_RATIO * floor_of(input) ? input->run + 1 : 0;
    input->since_speech += input->since_speech < PAUSE_HOPS;
    if (speaks(input)) {
        input->proven = 1;
        input->absent = 0;
        input->since_speech = 0;
        input->missed -= SMALLER(input->missed, SPEECH_CREDIT * MISSED_WEIGHT);
    }
    const int clips = hop->highest >= CLIPPING_LEVEL || hop->lowest <= -CLIPPING_LEVEL;
    input->clipping = clips ? CLIPPING_HOPS : input->clipping - (input->clipping > 0);
    return power;
}

/* Speech that an input missed counts against it, and is slowly forgotten. */
static OSSICLE_NOINLINE void judge(ossicle_listener *input, int missed_speech) {
    const uint32_t limit = input->proven ? MISSED_HOPS : MISSED_HOPS_AT_FIRST;
    input->missed = missed_speech ? input->missed + MISSED_WEIGHT : input->missed - (input->missed > 0);
    if (input->absent || input->missed >= MISSED_WEIGHT * limit) {
        input->absent = 1;
        input->missed = MISSED_WEIGHT * MISSED_HOPS;
    }
}

/* Call after `listen_to` on both inputs. Gives a check on its own state. */
static float compare_inputs(ossicle_monitor *monitor, float body_power, float mic_power) {
    ossicle_listener *body = &monitor->inputs[OSSICLE_BODY], *mic = &monitor->inputs[OSSICLE_MIC];
    const float above_surroundings = mic_power - mean_of(monitor->surroundings), floor = floor_of(mic);
    if (body->run == 0) {
        include(&monitor->surroundings, mic_power, SURROUNDINGS_DECAY);
    }
    if (speaks(body)) {
        monitor->unclaimed = (ossicle_mean){0, 0};
    }
    if (speaks(mic) && speaks(body)) {
        include(&monitor->wearer, LARGER(above_surroundings, LEAST_WEARER_SHARE * mic_power), VOICE_DECAY);
    } else if (speaks(mic)) {
        include(&monitor->unclaimed, mic_power - floor, VOICE_DECAY);
    }
    const float wearer = mean_of(monitor->wearer), unclaimed = mean_of(monitor->unclaimed);
    const int distant = unclaimed < BYSTANDER_RATIO * wearer;
    const int drowned = wearer > 0 && floor > DROWNING_RATIO * wearer;
    const int wearer_is_heard = speaks(mic) && !distant && !drowned;
    judge(body, !speaks(body) && (body->proven ? wearer_is_heard : mic->smoothed > STIRRING_RATIO * floor));
    judge(mic, speaks(body) && mic->run == 0 && mic_power < SILENT_MIC_RATIO * body_power);
    monitor->hears_bystander = distant && monitor->unclaimed.weight > BYSTANDER_HOPS &&
                               body->since_speech >= PAUSE_HOPS && body->run == 0;
    const float weights = monitor->surroundings.weight + monitor->wearer.weight + monitor->unclaimed.weight;
    return above_surroundings + wearer + unclaimed + weights;
}

static ossicle_health health_of(const ossicle_listener *input) {
    return input->absent     ? OSSICLE_ABSENT
           : input->clipping ? OSSICLE_CLIPPING
           : input->proven   ? OSSICLE_WORKING
                             : OSSICLE_UNPROVEN;
}

#endif
