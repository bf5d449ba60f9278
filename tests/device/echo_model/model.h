/* A stand-in for a generated audio library: the running sum over hops of body minus microphone. */
#include "model_network.h"

#define MODEL_HOP VALUES
#define MODEL_INPUT_CHANNELS 2

typedef struct {
    model_network network;
} model_state;

static inline void model_init(model_state *state) { model_network_init(&state->network); }

static inline void model_reset(model_state *state) { model_network_reset(&state->network); }

static inline void model_analyse(model_state *state, const int16_t *body, const int16_t *mic) {
    for (int i = 0; i < MODEL_HOP; i++) {
        state->network.input[i] = (int16_t)(body[i] - mic[i]);
    }
    OSSICLE_STAGE_DONE(0);
}

static inline void model_synthesise(model_state *state, int16_t *out) {
    for (int i = 0; i < MODEL_HOP; i++) {
        out[i] = state->network.sums[i];
    }
}
