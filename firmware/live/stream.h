/* Feeds the model from one circular DMA buffer and plays it through another. stream_config.h describes both.
 * This is the code that `ossicle deploy --live` runs.
 *
 * The interrupts that call in here must share one priority, above that of stream_poll's caller. */
#ifndef STREAM_H
#define STREAM_H

#include <stdbool.h>
#include <stdint.h>

#include "stream_config.h"

#define STREAM_FACTOR (STREAM_BUS_RATE / STREAM_RATE)
#define STREAM_HOP_FRAMES (STREAM_HOP * STREAM_FACTOR)

#if STREAM_WORD_BITS == 16
typedef int16_t stream_word;
#else
typedef int32_t stream_word;
#endif

/* Point a circular receive DMA and a circular transmit DMA at these, and start them on the same clock. */
extern stream_word stream_captured[2][STREAM_HOP_FRAMES][STREAM_CAPTURED_WORDS];
#if STREAM_PLAYED_WORDS == 1
extern int16_t stream_played[STREAM_PLAYED_HOPS][STREAM_HOP_FRAMES];
#else
extern int16_t stream_played[STREAM_PLAYED_HOPS][STREAM_HOP_FRAMES][STREAM_PLAYED_WORDS];
#endif

/* Call once, before the DMA starts. */
void stream_start(void);

/* Call before the DMA starts again from the top of its buffers, and never during a stream_poll. */
void stream_restart(void);

/* Call from the receive DMA's half-transfer and transfer-complete interrupts. */
void stream_half_filled(void);

/* For a sensor with its own clock. At each of those interrupts ask how many samples it holds, and pass
 * exactly those here once they are read, even if there are none. */
void stream_sensor_read(const int16_t *samples, unsigned count);

/* Call from the main loop, at least once a hop. Returns whether there was a hop to process. */
bool stream_poll(void);

/* Fades to the raw microphone or back. For a model that hears no microphone, to the raw sensor. */
void stream_play_raw(bool raw);

/* Hops that were not ready in time. Each was played as silence. */
uint32_t stream_hops_dropped(void);

enum { STREAM_BODY, STREAM_MIC, STREAM_INPUTS };

typedef struct {
    uint32_t connected; /* 0 while the sensor is not tracked, or a word has not changed for half a second */
    uint32_t losses;    /* how often it became so */
    uint32_t clipped;   /* samples at full scale, before the gain or after it */
    float peak;         /* of 32768. It halves in a third of a second */
    uint32_t health;    /* the model's ossicle_health */
} stream_input_status;

/* The hop that stream_poll last processed. */
typedef struct {
    uint32_t number; /* it counts on over dropped hops and restarts */
    float sensor_hz; /* measured; 0 if not known */
    stream_input_status inputs[STREAM_INPUTS];
    int16_t heard[STREAM_INPUTS][STREAM_HOP];
} stream_hop;

const stream_hop *stream_latest(void);

#endif
