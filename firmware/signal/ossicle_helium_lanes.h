/* Helium's side of ossicle_lanes.h, which says what each of these does. */
#ifndef OSSICLE_HELIUM_LANES_H
#define OSSICLE_HELIUM_LANES_H

#include <arm_mve.h>

#include "ossicle_fast_math.h"

#define LANES 4
typedef float floats __attribute__((vector_size(16)));
typedef int32_t words __attribute__((vector_size(16)));
typedef struct {
    floats real, imag;
} phasors;

/* clang-format off */
#define LOOK_UP(name, result, element, gather) \
    OSSICLE_INLINE result name(const element *array, words indices) { return (result)gather(array, (uint32x4_t)indices); }
LOOK_UP(look_up_bytes, words, uint8_t, vldrbq_gather_offset_u32)
LOOK_UP(look_up_halves, words, uint16_t, vldrhq_gather_shifted_offset_u32)
LOOK_UP(look_up_samples, words, int16_t, vldrhq_gather_shifted_offset_s32)
LOOK_UP(look_up_words, words, int32_t, vldrwq_gather_shifted_offset_s32)
LOOK_UP(look_up_floats, floats, float, vldrwq_gather_shifted_offset_f32)

#define look_up(array, indices) \
    _Generic(*(array), uint8_t: look_up_bytes, uint16_t: look_up_halves, int16_t: look_up_samples, \
             int32_t: look_up_words, float: look_up_floats, phasor: look_up_phasors)(array, indices)
#define put(array, ...) \
    _Generic(*(array), int16_t: put_samples, float: put_floats, phasor: put_phasors)(array, __VA_ARGS__)
#define load(address) \
    _Generic(*(address), int16_t: load_samples, float: load_floats, phasor: load_phasors)(address)
#define store(address, ...) \
    _Generic(*(address), int16_t: store_samples, float: store_floats, phasor: store_phasors)(address, __VA_ARGS__)
/* clang-format on */

OSSICLE_INLINE phasors look_up_phasors(const phasor *array, words indices) {
    return (phasors){look_up_floats(&array->real, 2 * indices), look_up_floats(&array->imag, 2 * indices)};
}

OSSICLE_INLINE void put_samples(int16_t *array, words indices, words values) {
    vstrhq_scatter_shifted_offset_s32(array, (uint32x4_t)indices, (int32x4_t)values);
}

OSSICLE_INLINE void put_floats(float *array, words indices, floats values) {
    vstrwq_scatter_shifted_offset_f32(array, (uint32x4_t)indices, (float32x4_t)values);
}

OSSICLE_INLINE void put_phasors(phasor *array, words indices, phasors values) {
    put_floats(&array->real, 2 * indices, values.real);
    put_floats(&array->imag, 2 * indices, values.imag);
}

OSSICLE_INLINE words load_samples(const int16_t *address) { return (words)vldrhq_s32(address); }
OSSICLE_INLINE floats load_floats(const float *address) { return (floats)vldrwq_f32(address); }
OSSICLE_INLINE void store_samples(int16_t *address, words values) { vstrhq_s32(address, (int32x4_t)values); }
OSSICLE_INLINE void store_floats(float *address, floats values) { vstrwq_f32(address, (float32x4_t)values); }

OSSICLE_INLINE phasors load_phasors(const phasor *address) {
    __asm__("" : "+r"(address)); /* Or GCC 12 folds the pointer's next step into a form that VLD2 lacks. */
    const float32x4x2_t parts = vld2q_f32(&address->real);
    return (phasors){(floats)parts.val[0], (floats)parts.val[1]};
}

/* GCC 12 would pair the two vectors on the stack. */
OSSICLE_INLINE void store_phasors(phasor *address, phasors values) {
    __asm__ volatile("vmov q6, %q1\n\tvmov q7, %q2\n\tvst20.32 {q6, q7}, [%0]\n\tvst21.32 {q6, q7}, [%0]"
                     :
                     : "r"(address), "w"(values.real), "w"(values.imag)
                     : "q6", "q7", "memory");
}

OSSICLE_INLINE words counted(int32_t first, int32_t step) { return (words){0, 1, 2, 3} * step + first; }
OSSICLE_INLINE floats spread(float value) { return (floats)vdupq_n_f32(value); }
OSSICLE_INLINE float total_of(floats values) { return (values[0] + values[1]) + (values[2] + values[3]); }
OSSICLE_INLINE floats as_floats(words values) { return (floats)vcvtq_f32_s32((int32x4_t)values); }
#define saturated(values, bits) ((words)vqshlq_n_s32((int32x4_t)(values), 32 - (bits)) >> (32 - (bits)))

OSSICLE_INLINE words at_most(words values, int32_t ceiling) {
    return (words)vminq_s32((int32x4_t)values, vdupq_n_s32(ceiling));
}

OSSICLE_INLINE words high_words(words values, int32_t factor) {
    return (words)vrmulhq_s32((int32x4_t)values, vdupq_n_s32(factor));
}

OSSICLE_INLINE words times_bottoms(int32_t factor, words values) {
    return (words)vmulhq_s32(vdupq_n_s32(factor), (int32x4_t)(values << 16));
}

OSSICLE_INLINE words bottoms_product(words a, words b) {
    return (words)vmullbq_int_s16((int16x8_t)a, (int16x8_t)b);
}

OSSICLE_INLINE floats not_negative(floats values) {
    return (floats)vmaxq_s32((int32x4_t)values, vdupq_n_s32(0));
}

OSSICLE_INLINE phasors sample_pairs(const int16_t *samples, int32_t factor, int32_t addend) {
    const int16x8_t pairs = vldrhq_s16(samples), factors = vdupq_n_s16((int16_t)factor);
    return (phasors){as_floats((words)vmullbq_int_s16(pairs, factors) + addend),
                     as_floats((words)vmulltq_int_s16(pairs, factors) + addend)};
}

OSSICLE_INLINE words biased_log2_lanes(floats values) { return LOG2_BITS((words)values, look_up); }
OSSICLE_INLINE floats biased_exp2_lanes(words exponents) { return (floats)EXP2_BITS(exponents, look_up); }
OSSICLE_INLINE floats inverse_root_lanes(floats values) { return (floats)ROOT_BITS((words)values, look_up); }

/* Only the low half of each lane is meant. */
OSSICLE_INLINE words to_int16_lanes(floats values) {
    const int32x4_t whole = vcvtnq_s32_f32((float32x4_t)values);
    return (words)vqmovnbq_s32((int16x8_t)whole, whole);
}

PHASOR_ARITHMETIC(phasors, floats, _lanes)

/* From here on, the type of the first argument picks the function. */
/* clang-format off */
#define ANY_WIDTH(name, first) \
    _Generic(first, floats: name##_lanes, words: name##_lanes, phasors: name##_lanes, default: name)
/* clang-format on */
#define biased_log2(value) ANY_WIDTH(biased_log2, value)(value)
#define biased_exp2(value) ANY_WIDTH(biased_exp2, value)(value)
#define inverse_root(value) ANY_WIDTH(inverse_root, value)(value)
#define to_int16(value) ANY_WIDTH(to_int16, value)(value)
#define power_of(z) ANY_WIDTH(power_of, z)(z)
#define conjugate(z) ANY_WIDTH(conjugate, z)(z)
#define scaled(z, gain) ANY_WIDTH(scaled, z)(z, gain)
#define plus(a, ...) ANY_WIDTH(plus, a)(a, __VA_ARGS__)
#define minus(a, ...) ANY_WIDTH(minus, a)(a, __VA_ARGS__)
#define times(a, ...) ANY_WIDTH(times, a)(a, __VA_ARGS__)
#define times_conjugate(a, ...) ANY_WIDTH(times_conjugate, a)(a, __VA_ARGS__)

#endif
