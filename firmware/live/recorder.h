/* Keeps the hops that the stream hears until the host fetches them. Each has a number, so a gap shows. */
#ifndef OSSICLE_RECORDER_H
#define OSSICLE_RECORDER_H

#include "stream.h"

typedef struct {
    uint32_t number; /* 0 if there was no hop to give */
    int16_t heard[STREAM_INPUTS][STREAM_HOP];
} recorder_block;

/* Drops the hop if there is no room. */
void recorder_keep(const stream_hop *hop);

/* These two may be interrupted by recorder_keep. The second gives whether there was a block. */
void recorder_forget(void);
bool recorder_take(recorder_block *block);

#endif
