/* Where generated code meets its platform: placement, alignment and profiling hooks. */
#ifndef OSSICLE_PORT_H
#define OSSICLE_PORT_H

/* Code for ITCM. The linker script gathers .itcm and start-up copies it there.
   Define this as nothing to leave all code in flash. */
#ifndef OSSICLE_FAST_CODE
#if defined(__ARM_ARCH_7EM__)
#define OSSICLE_FAST_CODE __attribute__((section(".itcm")))
#else
#define OSSICLE_FAST_CODE
#endif
#endif

#define OSSICLE_ALIGNED __attribute__((aligned(8)))
#define OSSICLE_INLINE static inline __attribute__((always_inline))
#define OSSICLE_NOINLINE __attribute__((noinline))

/* Layers reuse the arena under different types, so no access may move from one layer to another. */
#define OSSICLE_BARRIER() __asm__ volatile("" ::: "memory")

#ifdef OSSICLE_PROFILE
void ossicle_layer_done(int layer);
void ossicle_stage_done(int stage);
#define OSSICLE_LAYER_DONE(layer) ossicle_layer_done(layer)
#define OSSICLE_STAGE_DONE(stage) ossicle_stage_done(stage)
#else
#define OSSICLE_LAYER_DONE(layer) ((void)0)
#define OSSICLE_STAGE_DONE(stage) ((void)0)
#endif

#endif
