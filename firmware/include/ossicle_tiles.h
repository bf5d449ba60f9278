/* The tuned back end's tile routines are assembly on a Cortex-M with the DSP extension. Anywhere else
   they are the plain C here, which reads the same packed words and gives the same bits. */
#ifndef OSSICLE_TILES_H
#define OSSICLE_TILES_H

#include "ossicle_assembly.h"
#include "ossicle_intrinsics.h"

#ifndef OSSICLE_ASSEMBLY

/* A tile's words are its weights, with the biases first or last, and then the scaling constants. */
typedef struct {
    enum {
        OSSICLE_SCALING_NONE,
        OSSICLE_SCALING_HIGH_WORD,
        OSSICLE_SCALING_LEAKY,
        OSSICLE_SCALING_DOUBLE_SHORT,
        OSSICLE_SCALING_DOUBLE_FULL
    } scaling;
    enum { OSSICLE_BIAS_NONE, OSSICLE_BIAS_FIRST, OSSICLE_BIAS_LAST } bias;
    int scaling_words, shares_scaling, bits;
    int32_t zero_point, low, high;
} ossicle_epilogue;

typedef struct {
    int positions, channels, steps, words;
    enum {
        OSSICLE_PACKING_WIDE,
        OSSICLE_PACKING_BYTES,
        OSSICLE_PACKING_STACKED,
        OSSICLE_PACKING_RAISED
    } packing;
    int input_stride, output_stride;
    int run, gap; /* After every `run` inputs it skips `gap`. */
} ossicle_matrix_tile;

typedef struct {
    int positions, channels, interleaved, tap_count;
    const int *taps;
    int pair_words, input_stride;
} ossicle_depthwise_tile;

static inline int32_t ossicle_scale_sum(const ossicle_epilogue *epilogue, uint32_t wrapped,
                                        const int32_t *constants) {
    int32_t sum = (int32_t)wrapped;
    switch (epilogue->scaling) {
    case OSSICLE_SCALING_HIGH_WORD:
        return ossicle_smmulr(sum, constants[0]) + epilogue->zero_point;
    case OSSICLE_SCALING_LEAKY:
        return ossicle_smmulr(sum, constants[0] ^ (sum < 0 ? constants[1] : 0)) + epilogue->zero_point;
    case OSSICLE_SCALING_DOUBLE_SHORT:
        return ossicle_smmlar(sum, constants[0], constants[1] - (sum < 0)) >> constants[2];
    case OSSICLE_SCALING_DOUBLE_FULL:
        sum = (int32_t)((uint64_t)wrapped << constants[0]);
        sum = ossicle_smmlar(sum, constants[1], sum);
        return ((sum + constants[2] + (sum < 0 ? constants[3] : 0)) >> constants[4]) + epilogue->zero_point;
    default:
        return sum;
    }
}

static inline void ossicle_finish(const ossicle_epilogue *epilogue, uint32_t sum, const int32_t *constants,
                                  void *output, int index) {
    const int32_t value =
        ossicle_clamp(ossicle_scale_sum(epilogue, sum, constants), epilogue->low, epilogue->high);
    ossicle_store_element(output, epilogue->bits, index, value);
}

static inline int32_t ossicle_half(int32_t pair, int index) {
    return index % 2 ? ossicle_top(pair) : ossicle_bottom(pair);
}

static inline int32_t ossicle_weight(const ossicle_matrix_tile *tile, const int32_t *weights, int channel,
                                     int index) {
    const int place = index / 2 * tile->channels + channel;
    if (tile->packing == OSSICLE_PACKING_WIDE)
        return ossicle_half(weights[place], index);
    const int32_t both = ossicle_half(weights[place / 2], index);
    if (channel % 2 == 0)
        return tile->packing == OSSICLE_PACKING_RAISED ? (both & 255) - 128 : (int8_t)both;
    return (tile->packing == OSSICLE_PACKING_STACKED ? both - (int8_t)both : both) >> 8;
}

static inline void ossicle_fill_tile(const ossicle_matrix_tile *tile, const ossicle_epilogue *epilogue,
                                     const int16_t *x, const int32_t *words, void *output) {
    const int scaling_step = epilogue->shares_scaling ? 0 : epilogue->scaling_words;
    const int scaling_start = tile->words - epilogue->scaling_words - (tile->channels - 1) * scaling_step;
    const int doubled = epilogue->scaling == OSSICLE_SCALING_DOUBLE_SHORT;
    const int32_t *weights = words + (epilogue->bias == OSSICLE_BIAS_FIRST ? tile->channels : 0);
    for (int channel = 0; channel < tile->channels; channel++)
        for (int position = 0; position < tile->positions; position++) {
            const int16_t *window = x + position * tile->input_stride;
            uint32_t sum = epilogue->bias == OSSICLE_BIAS_FIRST ? (uint32_t)words[channel] : 0;
            if (epilogue->bias == OSSICLE_BIAS_FIRST && tile->packing == OSSICLE_PACKING_RAISED &&
                channel % 2 == 0)
                sum -= (uint32_t)words[channel + 1] << 8;
            for (int index = 0; index < 2 * tile->steps; index++)
                sum += (uint32_t)(window[index + index / tile->run * tile->gap] *
                                  ossicle_weight(tile, weights, channel, index));
            if (epilogue->bias == OSSICLE_BIAS_LAST)
                sum = (sum << doubled) + (uint32_t)words[scaling_start - tile->channels + channel];
            ossicle_finish(epilogue, sum, words + scaling_start + channel * scaling_step, output,
                           position * tile->output_stride + channel);
        }
}

static inline void ossicle_depthwise_tiles(const ossicle_depthwise_tile *tile,
                                           const ossicle_epilogue *epilogue, const int16_t *x,
                                           const int32_t *words, void *output) {
    for (int place = 0; place < tile->channels; place++) {
        const int swapped = tile->interleaved && place < tile->channels / 4 * 4 && place % 2 != place / 2 % 2;
        const int channel = swapped ? place ^ 3 : place;
        const int32_t *pair = words + place / 2 * tile->pair_words;
        const int32_t *constants =
            pair + 2 + tile->tap_count + (epilogue->shares_scaling ? 0 : place % 2 * epilogue->scaling_words);
        for (int position = 0; position < tile->positions; position++) {
            const int16_t *window = x + position * tile->input_stride + place;
            uint32_t sum = (uint32_t)pair[place % 2];
            for (int tap = 0; tap < tile->tap_count; tap++)
                sum += (uint32_t)(window[tile->taps[tap]] * ossicle_half(pair[2 + tap], place));
            ossicle_finish(epilogue, sum, constants, output, position * tile->channels + channel);
        }
    }
}

#endif

#endif
