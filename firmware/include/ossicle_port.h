/* Where generated code meets its platform: the processor's features, placement and profiling hooks. */
#ifndef OSSICLE_PORT_H
#define OSSICLE_PORT_H

#include <limits.h>

#if !defined(__GNUC__) && !defined(__clang__)
#error "This library needs GCC, clang or Arm Compiler 6."
#elif __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "This library's weights are packed for a little-endian processor."
#elif INT_MAX < 2147483647
#error "This library needs an int of at least 32 bits."
#endif

/* SMLAD, SXTB16 and their kin. Some releases of clang leave __ARM_FEATURE_SIMD32 out on Armv8-M. */
#if defined(__ARM_FEATURE_DSP) && __ARM_ARCH >= 6 && !defined(__aarch64__)
#define OSSICLE_HAS_DSP 1
#else
#define OSSICLE_HAS_DSP 0
#endif

/* The busiest code. A linker script with ITCM gathers .itcm, and start-up copies it there; any other leaves
   it in flash. Define this as nothing for no section, or as your own section's attribute. */
#ifndef OSSICLE_FAST_CODE
#if defined(__ARM_ARCH_7EM__)
#define OSSICLE_FAST_CODE __attribute__((section(".itcm")))
#else
#define OSSICLE_FAST_CODE
#endif
#endif

#define OSSICLE_ALIGNED __attribute__((aligned(8)))
#define OSSICLE_KNOWN_ALIGNED(pointer) (pointer = __builtin_assume_aligned(pointer, 8))
#define OSSICLE_INLINE static inline __attribute__((always_inline))
#define OSSICLE_NOINLINE __attribute__((noinline))

/* Layers reuse the arena under different types, so no access may move from one layer to another. */
#define OSSICLE_BARRIER() __asm__ volatile("" ::: "memory")

#if defined(OSSICLE_PROFILE) || defined(OSSICLE_MEASURE)
void ossicle_layer_done(int layer);
void ossicle_stage_done(int stage);
#define OSSICLE_LAYER_DONE(layer) ossicle_layer_done(layer)
#define OSSICLE_STAGE_DONE(stage) ossicle_stage_done(stage)
#else
#define OSSICLE_LAYER_DONE(layer) ((void)0)
#define OSSICLE_STAGE_DONE(stage) ((void)0)
#endif

#endif
