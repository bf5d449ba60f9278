/* TDK's IIM-42652 on SPI, read through its FIFO once a hop. It may be unplugged and plugged in at any time.
 */
#ifndef OSSICLE_ACCELEROMETER_H
#define OSSICLE_ACCELEROMETER_H

#include <stdbool.h>
#include <stdint.h>

/* Sets the sensor up afresh over the next hops. */
void accelerometer_restart(void);

/* Call at the end of each hop. True if it began a read, whose end the board will announce. */
bool accelerometer_begin_read(void);

/* Call at that end. Gives the number of samples, which stay valid until the next read. */
unsigned accelerometer_end_read(const int16_t **samples);

#endif
