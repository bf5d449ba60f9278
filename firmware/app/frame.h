/* Frames on the wire: a zero, COBS(payload, CRC-32), a zero. docs/protocol.md has the details. */
#ifndef OSSICLE_FRAME_H
#define OSSICLE_FRAME_H

#include <stddef.h>
#include <stdint.h>

#define FRAME_CHECK_BYTES 4

/* Waits for the next intact frame and returns its payload's length. Damaged and oversized frames are
 * dropped. The capacity must leave FRAME_CHECK_BYTES beyond the longest payload. */
size_t frame_receive(uint8_t *buffer, size_t capacity);

/* Sends a payload. The checksum is written after it, so the buffer needs FRAME_CHECK_BYTES to spare. */
void frame_send(uint8_t *buffer, size_t length);

#endif
