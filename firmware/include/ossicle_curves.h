/* Sigmoid and tanh by table. The compiler's curves.py makes the tables and is the twin in Python.
   Bit counts are constants where these are used, so the shifts cost nothing to choose. */
#ifndef OSSICLE_CURVES_H
#define OSSICLE_CURVES_H

#include "ossicle_intrinsics.h"

/* A value with so many fraction bits as a Q16 argument, saturated at 16. */
#define OSSICLE_ARGUMENT_FROM_COARSE(value, bits) (ossicle_ssat(value, (bits) + 5) * (1 << (16 - (bits))))
#define OSSICLE_ARGUMENT_FROM_FINE(value, bits) ossicle_ssat((value) >> ((bits)-16), 21)

/* Q30, from such an argument. */
OSSICLE_INLINE int32_t ossicle_sigmoid(const int32_t *table, int32_t argument) {
    const int32_t *segment = table + 256 + (argument >> 12);
    return ossicle_smlawb((segment[1] - segment[0]) * 16, argument & 0xFFF, segment[0]);
}

OSSICLE_INLINE int32_t ossicle_tanh(const int32_t *table, int32_t argument) {
    return 2 * ossicle_sigmoid(table, ossicle_ssat(2 * argument, 21)) - (1 << 30);
}

/* The GRU's cheaper curves take the middle of their tables. A gate is a Q15 sigmoid. */
#define OSSICLE_GATE(middle, value, bits) ((middle)[ossicle_ssat((value) >> ((bits)-6), 10)])

/* A Q31 tanh, from a value already saturated at 4. */
OSSICLE_INLINE int32_t ossicle_candidate(const int32_t *middle, int32_t value, int bits) {
    const int32_t segment = middle[value >> (bits - 5)];
    return ossicle_smlabb((value & ((1 << (bits - 5)) - 1)) << (16 - bits), segment, segment);
}

#endif
