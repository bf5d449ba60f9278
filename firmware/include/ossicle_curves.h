/* Sigmoid and tanh by table. The compiler's curves.py makes the tables and is the twin in Python.
   Each curve takes a pointer to the middle of its table. Bit counts must be constants. */
#ifndef OSSICLE_CURVES_H
#define OSSICLE_CURVES_H

#include "ossicle_intrinsics.h"

/* From a Q16 argument between -16 and 16. */
OSSICLE_INLINE int32_t ossicle_interpolate(const int32_t *middle, int32_t argument) {
    const int32_t *segment = middle + (argument >> 12);
    return ossicle_smlawb((segment[1] - segment[0]) * 16, argument & 0xFFF, segment[0]);
}

/* Q30, from a value with so many fraction bits. */
#define OSSICLE_USED_BITS(bits) ((bits) < 16 ? (bits) : 16)
#define OSSICLE_SIGMOID(middle, value, bits)                                                                 \
    ossicle_interpolate(                                                                                     \
        middle, ossicle_ssat((value) >> ((bits)-OSSICLE_USED_BITS(bits)), OSSICLE_USED_BITS(bits) + 5) *     \
                    (1 << (16 - OSSICLE_USED_BITS(bits))))
#define OSSICLE_TANH(middle, value, bits) (2 * OSSICLE_SIGMOID(middle, value, (bits)-1) - (1 << 30))

/* The GRU's curves are cheaper. A gate is a Q15 sigmoid. */
#define OSSICLE_GATE(middle, value, bits) ((middle)[ossicle_ssat((value) >> ((bits)-6), 10)])

/* A Q31 tanh, from a value already saturated at 4. */
OSSICLE_INLINE int32_t ossicle_candidate(const int32_t *middle, int32_t value, int bits) {
    const int32_t segment = middle[value >> (bits - 5)];
    return ossicle_smlabb((value & ((1 << (bits - 5)) - 1)) << (16 - bits), segment, segment);
}

#endif
