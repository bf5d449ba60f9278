/* Keeps the audio running, from interrupts alone: it starts the buses, runs each hop, restarts what fails,
 * and looks after the button, the LEDs and the watchdog. */
#ifndef OSSICLE_SUPERVISOR_H
#define OSSICLE_SUPERVISOR_H

#include "board.h"
#include "stream.h"

/* As docs/protocol.md gives it. Counts are since power-on or the last reset. */
typedef struct {
    uint64_t busy_cycles; /* from the end of each hop's input to the end of its work */
    uint32_t worst_cycles, hop_cycles;
    uint32_t ticks;
    uint32_t hops, late_hops, overruns, clock_stops;
    uint32_t running, raw, button_presses;
    uint32_t watchdog_resets;
    board_fault fault; /* zeros, unless one caused the last of those resets */
    float sensor_hz;
    stream_input_status inputs[STREAM_INPUTS];
} supervisor_status;

void supervisor_start(board_clock clock);

supervisor_status supervisor_read_status(void);

/* A board_fault_handler. It silences the output, and leaves the rest to the watchdog. */
void supervisor_halt(const board_fault *fault);

#endif
