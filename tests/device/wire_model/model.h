/* A stand-in for a generated library that plays the microphone, so that every sample out has one right value.
 * Certain values of the body sensor make it misbehave. */
#include <stdint.h>
#include <string.h>

#include "ossicle_signal_types.h"

#define MODEL_SAMPLE_RATE 16000
#define MODEL_HOP 120
#define MODEL_DELAY_SAMPLES 0
#define MODEL_HEARS_BODY 1
#define MODEL_HEARS_MIC 1

enum { CRASH = 30001, HANG, HANG_MASKED, DAWDLE };

typedef int model_state;

static inline void model_init(model_state *state) { (void)state; }

static inline void model_reset(model_state *state) { (void)state; }

static inline ossicle_health model_health(const model_state *state, ossicle_input input) {
    (void)state, (void)input;
    return OSSICLE_WORKING;
}

static inline void model_process(model_state *state, const int16_t *body, const int16_t *mic, int16_t *out) {
    (void)state;
    memcpy(out, mic, MODEL_HOP * sizeof *out);
    if (body[0] == CRASH) {
        __builtin_trap();
    }
    while (body[0] == HANG) {
        __asm volatile("wfi");
    }
    /* With every interrupt shut out. */
    while (body[0] == HANG_MASKED) {
        __asm volatile("cpsid i");
    }
    /* A tick is longer than a hop, so one of two interrupts ends the hop. */
    for (int turn = 0; turn < 2 && body[0] == DAWDLE; turn++) {
        __asm volatile("wfi");
    }
}
