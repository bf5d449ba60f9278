/* What Python calls to run the front end round a network of its own, many hops at a time. */
#include <stddef.h>
#include <string.h>

#include "model.h"

void host_analyse(model_state *state, const int16_t *body, const int16_t *mic, char *inputs, size_t hops) {
    for (size_t hop = 0; hop < hops; hop++) {
        model_analyse(state, body + hop * MODEL_HOP, mic + hop * MODEL_HOP);
        memcpy(inputs + hop * sizeof state->network.inputs, state->network.inputs,
               sizeof state->network.inputs);
    }
}

void host_synthesise(model_state *state, const int16_t *body, const int16_t *mic, const char *outputs,
                     int16_t *out, size_t hops) {
    for (size_t hop = 0; hop < hops; hop++) {
        model_analyse(state, body + hop * MODEL_HOP, mic + hop * MODEL_HOP);
        memcpy(state->network.outputs, outputs + hop * sizeof state->network.outputs,
               sizeof state->network.outputs);
        model_synthesise(state, out + hop * MODEL_HOP);
    }
}
