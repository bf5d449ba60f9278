/* What Python calls when the library is built for the host. */
#include <stddef.h>

#include "model.h"

const size_t host_facts[] = {sizeof(model_state), MODEL_SAMPLE_RATE, MODEL_HOP, MODEL_INPUT_CHANNELS,
                             MODEL_DELAY_SAMPLES};

void host_process(model_state *state, const int16_t *body, const int16_t *mic, int16_t *out, size_t samples) {
    for (size_t start = 0; start < samples; start += MODEL_HOP) {
        model_process(state, body + start, mic + start, out + start);
    }
}

int host_health(const model_state *state, int channel) {
    return (int)model_health(state, (ossicle_input)(channel + !MODEL_HEARS_BODY));
}
