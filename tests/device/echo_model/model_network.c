#include "model_network.h"

#include <string.h>

#include "ossicle_port.h"

enum { NO_MISHAP, WILD_LOAD, ENDLESS_RECURSION, UNDEFINED_INSTRUCTION, ENDLESS_LOOP };

void model_network_init(model_network *network) { model_network_reset(network); }

void model_network_reset(model_network *network) { memset(network, 0, sizeof *network); }

void *model_network_input(model_network *network, int index) {
    return index == 0 ? (void *)network->input : (void *)&network->control;
}

const void *model_network_output(const model_network *network, int index) {
    (void)index;
    return network->sums;
}

__attribute__((noipa)) OSSICLE_FAST_CODE static void accumulate(model_network *network) {
    for (int i = 0; i < VALUES; i++) {
        network->sums[i] = (int16_t)(network->sums[i] + network->input[i]);
    }
}

__attribute__((noipa)) static uint32_t recurse(uint32_t depth) {
    volatile uint32_t kept[16] = {depth};
    return depth ? recurse(depth - 1) + kept[0] : 0;
}

__attribute__((noipa)) static void misbehave(volatile uint32_t *mishap) {
    switch (*mishap) {
    case WILD_LOAD:
        *mishap = *(volatile uint32_t *)0x28000000u;
        break;
    case ENDLESS_RECURSION:
        *mishap = recurse(~0u);
        break;
    case UNDEFINED_INSTRUCTION:
        __builtin_trap();
    case ENDLESS_LOOP:
        while (*mishap) {
            recurse(2);
        }
    }
}

/* Layer 0 is empty, and layer 1 takes two instructions a turn. */
void model_network_run(model_network *network) {
    uint32_t turns = network->control.turns + 1;
    OSSICLE_STAGE_DONE(2);
    OSSICLE_LAYER_DONE(0);
    __asm volatile("1: subs %0, #1\nbne 1b" : "+r"(turns) : : "cc");
    OSSICLE_LAYER_DONE(1);
    misbehave(&network->control.mishap);
    accumulate(network);
    OSSICLE_LAYER_DONE(2);
}
