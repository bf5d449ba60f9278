/* Brings a sensor that has its own clock onto yours.
 *
 * At even intervals of your clock, push whatever the sensor has produced, and then pull a fixed number of
 * samples. A line fitted to the last second's counts gives the sensor's rate, and its phase to a fraction of
 * a sample, so the output keeps a constant delay however far off the clock is. */
#ifndef OSSICLE_DRIFT_H
#define OSSICLE_DRIFT_H

#include <stdbool.h>

#include "ossicle_rate.h"

/* The most samples between two pulls. */
#ifndef OSSICLE_DRIFT_CAPACITY
#define OSSICLE_DRIFT_CAPACITY 256
#endif

/* The output's delay, in periods of the sensor's nominal rate. The real rate may be 10% off that. */
#define OSSICLE_DRIFT_DELAY 12

#define OSSICLE_DRIFT_REACH 8
#define OSSICLE_DRIFT_PHASES 32
#define OSSICLE_DRIFT_HISTORY 32
#define OSSICLE_DRIFT_LOCK_PULLS 4
#define OSSICLE_DRIFT_SLIP 2.5f /* samples by which a count may miss the line */

/* The members are private. Positions are indices into `samples`. */
typedef struct {
    float kernel[OSSICLE_DRIFT_PHASES + 1][2 * OSSICLE_DRIFT_REACH];
    float samples[OSSICLE_DRIFT_HISTORY + OSSICLE_DRIFT_CAPACITY];
    float nominal_hz, nominal_advance;
    float now, advance; /* where the sensor's clock stood at the last pull, and how far it goes in one */
    float next, latest; /* the position of the next output, and the value of the last */
    unsigned count, pushed, pulls, memory;
} ossicle_drift;

/* Each pull will give `count` samples at `output_hz`, which must be no lower than `sensor_hz`. */
static inline void ossicle_drift_init(ossicle_drift *drift, unsigned sensor_hz, unsigned output_hz,
                                      unsigned count) {
    memset(drift, 0, sizeof *drift);
    drift->count = count;
    drift->memory = output_hz / count > 32 ? output_hz / count : 32;
    drift->nominal_hz = (float)sensor_hz;
    drift->nominal_advance = (float)count * (float)sensor_hz / (float)output_hz;
    for (int phase = 0; phase <= OSSICLE_DRIFT_PHASES; phase++) {
        float *const taps = drift->kernel[phase], sum = 0;
        for (int tap = 0; tap < 2 * OSSICLE_DRIFT_REACH; tap++) {
            const float distance =
                (float)(tap + 1 - OSSICLE_DRIFT_REACH) - (float)phase / OSSICLE_DRIFT_PHASES;
            sum += taps[tap] = ossicle_windowed_sinc(distance, OSSICLE_DRIFT_REACH);
        }
        /* Or gravity would sound as a tone, at the beat between the two clocks. */
        for (int tap = 0; tap < 2 * OSSICLE_DRIFT_REACH; tap++) {
            taps[tap] /= sum;
        }
    }
}

static inline void ossicle_drift_push(ossicle_drift *drift, float sample) {
    if (drift->pushed < OSSICLE_DRIFT_CAPACITY) {
        drift->samples[OSSICLE_DRIFT_HISTORY + drift->pushed++] = sample;
    }
}

/* Fits the line by least squares, over all pulls since a slip until there are `memory` of them. */
static inline bool ossicle_drift_follow(ossicle_drift *drift) {
    const float seen = (float)(OSSICLE_DRIFT_HISTORY + drift->pushed) - 0.5f;
    const float miss = seen - drift->now - drift->advance;
    const float off = (float)drift->pushed - drift->nominal_advance,
                furthest = drift->nominal_advance / 8 + 1;
    const bool slipped = drift->pulls > 1 && (miss > OSSICLE_DRIFT_SLIP || miss < -OSSICLE_DRIFT_SLIP);
    if (drift->pulls == 0 || slipped || off > furthest || off < -furthest) {
        drift->pulls = 1;
        drift->now = seen;
        drift->advance = drift->nominal_advance;
        return false;
    }
    drift->pulls += drift->pulls < drift->memory;
    const float pulls = (float)drift->pulls, weight = miss / (pulls * (pulls + 1));
    drift->now += drift->advance + (4 * pulls - 2) * weight;
    drift->advance += 6 * weight;
    return drift->pulls >= OSSICLE_DRIFT_LOCK_PULLS;
}

static inline float ossicle_drift_sample(const ossicle_drift *drift, float position) {
    const unsigned steps = (unsigned)(position * OSSICLE_DRIFT_PHASES), phase = steps % OSSICLE_DRIFT_PHASES;
    const float *const samples = drift->samples + steps / OSSICLE_DRIFT_PHASES + 1 - OSSICLE_DRIFT_REACH;
    const float before = ossicle_weighted_sum(samples, drift->kernel[phase], 1, 2 * OSSICLE_DRIFT_REACH);
    const float after = ossicle_weighted_sum(samples, drift->kernel[phase + 1], 1, 2 * OSSICLE_DRIFT_REACH);
    return before + (position * OSSICLE_DRIFT_PHASES - (float)steps) * (after - before);
}

/* Gives false, and repeats one value, for the first three pulls and for three after samples went missing. */
static inline bool ossicle_drift_pull(ossicle_drift *drift, float *out) {
    bool locked = ossicle_drift_follow(drift);
    const float end = drift->now - OSSICLE_DRIFT_DELAY * drift->advance / drift->nominal_advance;
    const float step = (end - drift->next) / (float)drift->count;
    locked = locked && step > 0 && drift->next >= OSSICLE_DRIFT_REACH &&
             end + OSSICLE_DRIFT_REACH < (float)(OSSICLE_DRIFT_HISTORY + drift->pushed);
    for (unsigned index = 0; index < drift->count; index++) {
        out[index] = locked ? ossicle_drift_sample(drift, drift->next + step * (float)index) : drift->latest;
    }
    drift->latest = out[drift->count - 1];
    memmove(drift->samples, drift->samples + drift->pushed, OSSICLE_DRIFT_HISTORY * sizeof(float));
    drift->now -= (float)drift->pushed;
    drift->next = end - (float)drift->pushed;
    drift->pushed = 0;
    return locked;
}

/* The sensor's real rate by your clock, or 0 while that is not known. */
static inline float ossicle_drift_hz(const ossicle_drift *drift) {
    return drift->pulls < OSSICLE_DRIFT_LOCK_PULLS
               ? 0
               : drift->nominal_hz * drift->advance / drift->nominal_advance;
}

#endif
