/* One pass over a hop of samples, for the transform's offset, the guard and the health of the inputs. */
#ifndef OSSICLE_EXTENT_H
#define OSSICLE_EXTENT_H

#include "ossicle_lanes.h"

/* Widens each half of two pairs to take in a third. */
OSSICLE_INLINE void widen(int32_t *lowest, int32_t *highest, int32_t pair) {
#if OSSICLE_HAS_DSP
    int32_t difference;
    __asm__("ssub16 %2, %3, %0\n\tsel %0, %0, %3\n\tssub16 %2, %3, %1\n\tsel %1, %3, %1"
            : "+&r"(*lowest), "+&r"(*highest), "=&r"(difference)
            : "r"(pair)
            : "cc");
#else
    const int32_t bottom = ossicle_bottom(pair), top = ossicle_top(pair);
    *lowest = OSSICLE_PAIR(SMALLER(bottom, ossicle_bottom(*lowest)), SMALLER(top, ossicle_top(*lowest)));
    *highest = OSSICLE_PAIR(LARGER(bottom, ossicle_bottom(*highest)), LARGER(top, ossicle_top(*highest)));
#endif
}

/* Also copies the samples, which may stay where they are. */
static OSSICLE_NOINLINE void measure(const int16_t *samples, int16_t *copy, ossicle_extent *extent) {
    int32_t sum = 0, lowest = ossicle_load32(samples), highest = lowest;
    int64_t squares = 0;
#if LANES > 1
    for (int index = 0; index < HOP; index += 8) {
        const int16x8_t some = vldrhq_s16(samples + index);
        vstrhq_s16(copy + index, some);
        sum = vaddvaq_s16(sum, some);
        squares = vmlaldavaq_s16(squares, some, some);
        widen(&lowest, &highest, OSSICLE_PAIR(vminvq_s16(INT16_MAX, some), vmaxvq_s16(INT16_MIN, some)));
    }
#else
#pragma GCC unroll 4
    for (int index = 0; index < HOP; index += 2) {
        const int32_t pair = ossicle_load32(samples + index);
        ossicle_store32(copy + index, pair);
        sum = ossicle_smlad(pair, 0x00010001, sum);
        squares = ossicle_smlald(pair, pair, squares);
        widen(&lowest, &highest, pair);
    }
#endif
    /* In integers, as a large offset would swallow a float's last bits. Halves need no library call. */
    const uint64_t scatter = (uint64_t)(squares * HOP - (int64_t)sum * sum);
    extent->variance = ((float)(uint32_t)(scatter >> 24) * 0x1p24f + (float)((uint32_t)scatter & 0xFFFFFF)) *
                       (1.0f / HOP / HOP);
    extent->sum = sum;
    extent->lowest = (int16_t)SMALLER(ossicle_bottom(lowest), ossicle_top(lowest));
    extent->highest = (int16_t)LARGER(ossicle_bottom(highest), ossicle_top(highest));
}

#endif
