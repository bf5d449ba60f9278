/* The running speech level, and the logarithmic scale on which networks see power against it. */
#ifndef OSSICLE_LEVEL_H
#define OSSICLE_LEVEL_H

#include "ossicle_lanes.h"

/* Frames count by their own power, so the level rises at once and holds through pauses. */
static float track_level(ossicle_level *level, float body_power, float mic_power) {
    const float frame = body_power + SILENT_POWER + LEVEL_MIC_SHARE * mic_power;
    level->squares = averaged(level->squares, frame * frame, LEVEL_DECAY);
    level->powers = averaged(level->powers, frame, LEVEL_DECAY);
    return level->squares / level->powers + LEVEL_FLOOR;
}

typedef struct {
    floats floor;
    words zero;
} log_reference;

OSSICLE_INLINE log_reference relative_to(floats level) {
    const octaves offset = FIXED(LOG_OFFSET / LOG_SCALE * OCTAVES_A_NEPER * OCTAVE);
    return (log_reference){LOG_FLOOR * level, biased_log2(level) - offset};
}

/* LOG_SCALE * ln(power / level + LOG_FLOOR) + LOG_OFFSET, in steps of the constant `scale`. */
OSSICLE_INLINE words to_log(floats power, log_reference reference, double scale) {
    const words ratio = biased_log2(power + reference.floor) - reference.zero;
    const int32_t multiplier = FIXED(LOG_SCALE / OCTAVES_A_NEPER / scale * (0x1p32 / OCTAVE));
    return saturated(high_words(ratio, multiplier), 16);
}

/* The magnitude that a network's output stands for, in octaves above the root of the level. */
OSSICLE_INLINE words magnitude_from_log(words output) {
    const int32_t ceiling = FIXED(LOG_CEILING / (double)OUTPUT_SCALE);
    const octaves offset = FIXED(LOG_OFFSET / (2 * LOG_SCALE) * OCTAVES_A_NEPER * OCTAVE);
    return TO_OCTAVES(at_most(output, ceiling), OUTPUT_SCALE / (2.0 * LOG_SCALE)) - offset;
}

#endif
