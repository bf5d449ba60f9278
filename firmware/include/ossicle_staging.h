/* Copies inputs and weights into the int16 layouts that the tuned back end's tiles read.
   Everything here is inlined with constant sizes, so each layer keeps only its own case. */
#ifndef OSSICLE_STAGING_H
#define OSSICLE_STAGING_H

#include "ossicle_intrinsics.h"

#define OSSICLE_MIN(a, b) ((a) < (b) ? (a) : (b))

/* A convolution along its height or its width. */
typedef struct {
    int inputs, taps, stride, dilation, before;
    int gathered; /* Every output has its own copy of its taps, where otherwise neighbours share them. */
} ossicle_axis;

/* An input image, and where its pixels go. A staged line is a row of columns, and a column holds a cell for
   each gathered tap. */
typedef struct {
    ossicle_axis down, across;
    int channels, bits, zero_point;
    int repeats;     /* Copies of each channel, for a depth multiplier. */
    int interleaved; /* Whole groups of four channels come out in the order 0, 2, 1, 3. */
    int even;        /* Every cell starts on a word, and has room to end on one. */
    int cell, column, line;
} ossicle_source;

/* Runs STEP(index) `count` times, four to a round, moving `from` and `to` on by so much for each.
   The barrier keeps the compiler from calling a library routine, which is slower on short runs. */
#define OSSICLE_REPEAT(count, STEP, from_size, to_size)                                                      \
    do {                                                                                                     \
        const int16_t *const stop = to + (count) / 4 * 4 * (to_size);                                        \
        for (; to != stop; from += 4 * (from_size), to += 4 * (to_size)) {                                   \
            STEP(0), STEP(1), STEP(2), STEP(3);                                                              \
            OSSICLE_BARRIER();                                                                               \
        }                                                                                                    \
        if ((count)&2)                                                                                       \
            STEP(0), STEP(1), from += 2 * (from_size), to += 2 * (to_size);                                  \
        if ((count)&1)                                                                                       \
            STEP(0), from += (from_size), to += (to_size);                                                   \
    } while (0)

/* `to` starts on a word unless `count` is 1. */
OSSICLE_INLINE void ossicle_fill(int16_t *to, int count, int value) {
    for (int index = 0; index + 1 < count; index += 2) {
        ossicle_store32(to + index, OSSICLE_PAIR(value, value));
        OSSICLE_BARRIER();
    }
    if (count % 2)
        to[count - 1] = (int16_t)value;
}

OSSICLE_INLINE void ossicle_widen_word(int16_t *to, int32_t bytes) {
    ossicle_store32(to, ossicle_sxtb16(bytes));
    ossicle_store32(to + 2, ossicle_sxtb16_ror8(bytes));
}

/* Prefetches `ahead` bytes on, unless that is zero. */
OSSICLE_INLINE void ossicle_widen(int16_t *to, const int8_t *from, int count, int ahead) {
#define OSSICLE_STEP(index)                                                                                  \
    (ahead && (index) == 0 ? __builtin_prefetch(from + ahead) : (void)0,                                     \
     ossicle_widen_word(to + 4 * (index), ossicle_load32(from + 4 * (index))))
    OSSICLE_REPEAT(count / 4, OSSICLE_STEP, 4, 4);
#undef OSSICLE_STEP
    for (int index = 0; index < count % 4; index++)
        to[index] = from[index];
}

/* One tile of two channels: its constants as they are, and its weights from bytes to int16. */
OSSICLE_INLINE void ossicle_widen_tile(int32_t *to, const int32_t *from, int leading, int steps, int trailing,
                                       int ahead) {
    for (int index = 0; index < leading; index++)
        to[index] = from[index];
    for (int index = 0; index < trailing; index++)
        to[leading + 2 * steps + index] = from[leading + steps + index];
    ossicle_widen((int16_t *)(to + leading), (const int8_t *)(from + leading), 4 * steps, ahead);
}

/* Whole words, the last of which may take one element too many. `from` starts on a word. */
OSSICLE_INLINE void ossicle_copy_words(int16_t *to, const int16_t *from, int count) {
#if defined(__ARM_FEATURE_MVE)
    typedef int32_t vector __attribute__((vector_size(16), aligned(4), may_alias));
#define OSSICLE_STEP(index) (((vector *)to)[index] = ((const vector *)from)[index])
    OSSICLE_REPEAT(count / 8, OSSICLE_STEP, 8, 8);
#undef OSSICLE_STEP
    count %= 8;
#endif
#define OSSICLE_STEP(index) ossicle_store32(to + 2 * (index), ossicle_load32(from + 2 * (index)))
    OSSICLE_REPEAT((count + 1) / 2, OSSICLE_STEP, 2, 2);
#undef OSSICLE_STEP
}

/* The same from the middle of a word. An unaligned load would cost three more cycles. */
OSSICLE_INLINE void ossicle_copy_halves(int16_t *to, const int16_t *from, int count) {
#define OSSICLE_STEP(index)                                                                                  \
    ossicle_store32(to + 2 * (index), ossicle_pack_bottoms(from[2 * (index)], from[2 * (index) + 1]))
    OSSICLE_REPEAT((count + 1) / 2, OSSICLE_STEP, 2, 2);
#undef OSSICLE_STEP
}

OSSICLE_INLINE void ossicle_stage_cell(const ossicle_source *source, int16_t *to, const void *from,
                                       int channels) {
#if defined(__ARM_FEATURE_MVE) && !defined(OSSICLE_NO_ASSEMBLY)
    if (!source->interleaved && source->bits == 8 && source->repeats == 1 && source->channels >= 4) {
        __asm__ volatile(
            "wlstp.16 lr, %2, 2f\n1: vldrb.s16 q0, [%1], #8\n vstrh.16 q0, [%0], #16\n letp lr, 1b\n2:"
            : "+r"(to), "+l"(from)
            : "r"(channels)
            : "q0", "lr", "memory");
        return;
    }
#endif
    if (source->interleaved)
        ossicle_widen(to, from, channels, 0);
    else if (source->bits == 8 || source->repeats > 1 || !source->even || channels == 1)
        for (int channel = 0; channel < channels; channel++) {
            const int16_t value =
                source->bits == 8 ? ((const int8_t *)from)[channel] : ((const int16_t *)from)[channel];
            for (int copy = 0; copy < source->repeats; copy++)
                *to++ = value;
        }
    else if (source->channels % 2 == 0 || (uintptr_t)from % 4 == 0)
        ossicle_copy_words(to, from, channels);
    else
        ossicle_copy_halves(to, from, channels);
}

/* Input positions from one staged line, or column, to the next. */
OSSICLE_INLINE int ossicle_step(const ossicle_axis *axis) { return axis->gathered ? axis->stride : 1; }

/* Staged lines, or columns, that so many outputs need. */
OSSICLE_INLINE int ossicle_extent(const ossicle_axis *axis, int outputs) {
    return axis->gathered ? outputs : (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

OSSICLE_INLINE int16_t *ossicle_pad_cells(const ossicle_source *source, int16_t *to, int cells) {
    const int channels = source->channels * source->repeats;
    for (int cell = 0; cell < cells; cell++, to += source->column) {
        if (source->even)
            ossicle_fill(to, channels, source->zero_point);
        else
            for (int channel = 0; channel < channels; channel++)
                to[channel] = (int16_t)source->zero_point;
        OSSICLE_BARRIER();
    }
    return to;
}

/* How many of `cells` pixels, taken from column `first` on, lie before column `limit`. */
OSSICLE_INLINE int ossicle_cells_before(const ossicle_source *source, int first, int cells, int limit) {
    return first >= limit ? 0 : OSSICLE_MIN((limit - first - 1) / ossicle_step(&source->across) + 1, cells);
}

/* Fills `cells` cells from one row, starting at column `first`. Outside the image lie real zeros. */
OSSICLE_INLINE void ossicle_stage_line(const ossicle_source *source, const void *image, int row, int first,
                                       int cells, int16_t *to) {
    if (row < 0 || row >= source->down.inputs) {
        ossicle_pad_cells(source, to, cells);
        return;
    }
    const int begin = ossicle_cells_before(source, first, cells, 0);
    const int end = ossicle_cells_before(source, first, cells, source->across.inputs);
    const int pixel_bytes = source->channels * source->bits / 8;
    const char *from =
        (const char *)image +
        (row * source->across.inputs + first + begin * ossicle_step(&source->across)) * pixel_bytes;
    to = ossicle_pad_cells(source, to, begin);
    if (ossicle_step(&source->across) == 1 && source->column == source->channels && pixel_bytes % 4 == 0) {
        ossicle_stage_cell(source, to, from, (end - begin) * source->channels);
        to += (end - begin) * source->channels;
    } else
        for (int cell = begin; cell < end; cell++) {
            ossicle_stage_cell(source, to, from, source->channels);
            from += ossicle_step(&source->across) * pixel_bytes;
            to += source->column;
        }
    ossicle_pad_cells(source, to, cells - end);
}

/* Everything that `rows` by `columns` outputs read, from the output at `top` and `left`. */
OSSICLE_INLINE void ossicle_stage_band(const ossicle_source *source, const void *image, int top, int left,
                                       int rows, int columns, int16_t *to) {
    const ossicle_axis *down = &source->down, *across = &source->across;
    const int row_taps = down->gathered ? down->taps : 1, column_taps = across->gathered ? across->taps : 1;
    for (int line = 0; line < ossicle_extent(down, rows); line++)
        for (int column_tap = 0; column_tap < column_taps; column_tap++)
            for (int row_tap = 0; row_tap < row_taps; row_tap++) {
                const int row = top * down->stride + line * ossicle_step(down) + row_tap * down->dilation;
                const int first = left * across->stride + column_tap * across->dilation;
                ossicle_stage_line(source, image, row - down->before, first - across->before,
                                   ossicle_extent(across, columns),
                                   to + line * source->line +
                                       (column_tap * row_taps + row_tap) * source->cell);
            }
}

#endif
