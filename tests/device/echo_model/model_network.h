/* A stand-in for a generated network, with state, whose results the tests can work out in NumPy. */
#include <stdint.h>

#define VALUES 128
#define BALLAST_BYTES 4

#define MODEL_NETWORK_INPUT_COUNT 2
#define MODEL_NETWORK_OUTPUT_COUNT 1
#define MODEL_NETWORK_LAYER_COUNT 3
#define MODEL_NETWORK_INPUT_BYTES                                                                            \
    { 2 * VALUES, 8 }
#define MODEL_NETWORK_OUTPUT_BYTES                                                                           \
    { 2 * VALUES }

typedef struct {
    int16_t input[VALUES];
    struct {
        uint32_t turns;
        uint32_t mishap;
    } control;
    int16_t sums[VALUES];
    uint8_t ballast[BALLAST_BYTES];
} model_network;

void model_network_init(model_network *network);
void model_network_reset(model_network *network);
void model_network_run(model_network *network);
void *model_network_input(model_network *network, int index);
const void *model_network_output(const model_network *network, int index);
