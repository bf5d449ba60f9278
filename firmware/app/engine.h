/* The generated model, as the application sees it: an audio library, or a bare network. */
#ifndef OSSICLE_ENGINE_H
#define OSSICLE_ENGINE_H

#include "server.h"

enum {
    BUFFER_INFO,
    BUFFER_MANIFEST,
    BUFFER_SHAPE,
    BUFFER_AUDIO,
    BUFFER_RESULTS,
    BUFFER_FIRST_TENSOR, /* the network's inputs, then its outputs */
};

void engine_init(void);

/* BUFFER_SHAPE and those after it. */
server_buffer engine_buffer(unsigned number);

/* Carries out ACTION_RESET and those after it, in order. */
void engine_act(unsigned actions);

#endif
