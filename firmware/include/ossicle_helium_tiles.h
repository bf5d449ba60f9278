/* The Helium tile routines are assembly where the compiler announces it. Anywhere else they are the plain C
   here, which reads the same packed words and gives the same bits. Strides and taps count int16 places. */
#ifndef OSSICLE_HELIUM_TILES_H
#define OSSICLE_HELIUM_TILES_H

#include "ossicle_arithmetic.h"
#include "ossicle_assembly.h"

#ifndef OSSICLE_HELIUM

/* Four channels' constants are vectors: bias, left shift, multiplier, and right shift or a leak's flips. */
typedef struct {
    int shifts_left, rounds_twice, leaks, bits;
    int32_t zero_point, low, high;
} ossicle_vector_epilogue;

typedef struct {
    int positions, channels, depth, input_bits, weight_bits, words, input_stride, output_stride;
    int run, gap; /* After every `run` inputs it skips `gap`. */
} ossicle_vector_matrix;

typedef struct {
    int positions, channels, input_bits, weight_bits, tap_count;
    const int *taps;
    int input_stride;
} ossicle_vector_depthwise;

static inline int ossicle_constant_words(const ossicle_vector_epilogue *epilogue) {
    return 4 * (2 + epilogue->shifts_left + epilogue->rounds_twice + epilogue->leaks);
}

static inline int32_t ossicle_lane(const void *array, int bits, int index) {
    int16_t value;
    if (bits == 8)
        return ((const int8_t *)array)[index];
    memcpy(&value, (const char *)array + 2 * index, sizeof value);
    return value;
}

/* `constants` points at this channel's lane of the first vector. */
static inline void ossicle_finish_lane(const ossicle_vector_epilogue *epilogue, uint32_t sum,
                                       const int32_t *constants, void *output, int index) {
    const int32_t *multiplier = constants + 4 * (1 + epilogue->shifts_left);
    const int32_t biased =
        (int32_t)((sum + (uint32_t)constants[0]) << (epilogue->shifts_left ? constants[4] : 0));
    const int32_t flips = epilogue->leaks && biased < 0 ? multiplier[4] : 0;
    const int32_t scaled = epilogue->rounds_twice ? ossicle_scale_double(biased, multiplier[0], multiplier[4])
                                                  : ossicle_smmulr(biased, multiplier[0] ^ flips);
    ossicle_store_element(output, epilogue->bits, index,
                          ossicle_clamp(scaled + epilogue->zero_point, epilogue->low, epilogue->high));
}

static inline void ossicle_fill_vector_tile(const ossicle_vector_matrix *tile,
                                            const ossicle_vector_epilogue *epilogue, const int16_t *x,
                                            const int32_t *words, void *output) {
    const int lanes = 128 / tile->input_bits, group_words = ossicle_constant_words(epilogue);
    const int32_t *constants = words + tile->words - tile->channels / 4 * group_words;
    for (int channel = 0; channel < tile->channels; channel++)
        for (int position = 0; position < tile->positions; position++) {
            uint32_t sum = 0;
            for (int index = 0; index < tile->depth; index++)
                sum += (uint32_t)(ossicle_lane(x + position * tile->input_stride, tile->input_bits,
                                               index + index / tile->run * tile->gap) *
                                  ossicle_lane(words, tile->weight_bits,
                                               (index / lanes * tile->channels + channel) * lanes +
                                                   index % lanes));
            ossicle_finish_lane(epilogue, sum, constants + channel / 4 * group_words + channel % 4, output,
                                position * tile->output_stride + channel);
        }
}

static inline void ossicle_vector_windows(const ossicle_vector_depthwise *tile,
                                          const ossicle_vector_epilogue *epilogue, const int16_t *x,
                                          const int32_t *words, void *output) {
    const int weight_words = tile->tap_count * tile->weight_bits / 8;
    for (int channel = 0; channel < tile->channels; channel++) {
        const int32_t *group = words + channel / 4 * (weight_words + ossicle_constant_words(epilogue));
        const int lane = channel < tile->channels / 4 * 4 ? channel % 4 : channel - (tile->channels - 4);
        for (int position = 0; position < tile->positions; position++) {
            uint32_t sum = 0;
            for (int tap = 0; tap < tile->tap_count; tap++)
                sum += (uint32_t)(ossicle_lane(x + position * tile->input_stride + tile->taps[tap],
                                               tile->input_bits, channel) *
                                  ossicle_lane(group, tile->weight_bits, 4 * tap + lane));
            ossicle_finish_lane(epilogue, sum, group + weight_words + lane, output,
                                position * tile->channels + channel);
        }
    }
}

#endif

#endif
