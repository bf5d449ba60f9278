/* Runs the network on hops from standard input, and writes its whole arena before and after every layer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model_network.h"

static model_network *net;

void ossicle_layer_done(int layer) {
    (void)layer;
    fwrite(net->arena, 1, sizeof net->arena, stdout);
}

static int read_inputs(void) {
    static const size_t sizes[] = MODEL_NETWORK_INPUT_BYTES;
    /* No kernel may count on what the arena held before. */
    for (size_t index = 0; index < sizeof net->arena; index++)
        net->arena[index] = (uint8_t)rand();
    for (int index = 0; index < MODEL_NETWORK_INPUT_COUNT; index++)
        if (fread(model_network_input(net, index), sizes[index], 1, stdin) != 1)
            return 0;
    return 1;
}

int main(void) {
    net = malloc(sizeof *net);
    memset(net, 0xA5, sizeof *net);
    model_network_init(net);
    while (read_inputs()) {
        ossicle_layer_done(-1);
        model_network_run(net);
    }
    free(net);
    return 0;
}
