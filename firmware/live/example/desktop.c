/* Stands in for the two DMAs: raw frames as stream_config.h describes them come in on standard input, and
 * what a speaker would play goes to standard output. */
#include <stdio.h>

#include "stream.h"

_Static_assert(!STREAM_SENSOR_RATE, "nothing here stands in for a sensor with its own clock");

int main(void) {
    stream_start();
    for (unsigned hop = 0; fread(stream_captured[hop % 2], sizeof stream_captured[0], 1, stdin); hop++) {
        if (!fwrite(stream_played[hop % STREAM_PLAYED_HOPS], sizeof stream_played[0], 1, stdout)) {
            return 1;
        }
        stream_half_filled();
        stream_poll();
    }
    return stream_hops_dropped() != 0;
}
