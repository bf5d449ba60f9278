#include "recorder.h"

#include <string.h>

#include "ossicle_port.h"

#ifdef STREAM_MODEL
#define BLOCKS 8 /* enough to check the wiring by */
#else
#define BLOCKS 128
#endif

static recorder_block blocks[BLOCKS] __attribute__((section(".axi_bss.recorder")));
static volatile uint32_t kept, taken;

void recorder_keep(const stream_hop *hop) {
    /* What stands in for a sensor that is not tracked is no recording. */
    if (kept - taken < BLOCKS && (!STREAM_SENSOR_RATE || hop->inputs[STREAM_BODY].connected)) {
        blocks[kept % BLOCKS].number = hop->number;
        memcpy(blocks[kept % BLOCKS].heard, hop->heard, sizeof hop->heard);
        OSSICLE_BARRIER();
        kept++;
    }
}

void recorder_forget(void) { taken = kept; }

bool recorder_take(recorder_block *block) {
    if (kept == taken) {
        return false;
    }
    OSSICLE_BARRIER();
    *block = blocks[taken % BLOCKS];
    OSSICLE_BARRIER();
    taken++;
    return true;
}
