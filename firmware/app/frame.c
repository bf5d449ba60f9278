#include "frame.h"

#include <stdbool.h>
#include <string.h>

#include "board.h"

#define LONGEST_RUN 254

/* zlib's CRC-32, a bit at a time: still far quicker than the wire, and it needs no table. */
static uint32_t checksum(const uint8_t *data, size_t length) {
    uint32_t remainder = ~0u;
    for (size_t i = 0; i < length; i++) {
        remainder ^= data[i];
        for (int bit = 0; bit < 8; bit++) {
            remainder = (remainder >> 1) ^ (0xEDB88320u & -(remainder & 1u));
        }
    }
    return ~remainder;
}

/* Decodes up to the next zero. Returns 0 for a frame that is cut short or too long. */
static size_t decode(uint8_t *buffer, size_t capacity) {
    size_t length = 0;
    unsigned left_in_run = 0;
    bool zero_follows = false;
    bool too_long = false;
    for (uint8_t byte; (byte = board_receive()) != 0;) {
        bool is_data = true;
        if (left_in_run > 0) {
            left_in_run--;
        } else {
            is_data = zero_follows;
            left_in_run = byte - 1u;
            zero_follows = left_in_run < LONGEST_RUN;
            byte = 0;
        }
        if (is_data && length == capacity) {
            too_long = true;
        } else if (is_data) {
            buffer[length++] = byte;
        }
    }
    return too_long || left_in_run > 0 ? 0 : length;
}

size_t frame_receive(uint8_t *buffer, size_t capacity) {
    for (;;) {
        size_t length = decode(buffer, capacity);
        if (length > FRAME_CHECK_BYTES) {
            uint32_t claimed;
            length -= FRAME_CHECK_BYTES;
            memcpy(&claimed, buffer + length, sizeof claimed);
            if (claimed == checksum(buffer, length)) {
                return length;
            }
        }
    }
}

void frame_send(uint8_t *buffer, size_t length) {
    uint32_t check = checksum(buffer, length);
    memcpy(buffer + length, &check, sizeof check);
    length += sizeof check;

    board_send(0);
    for (size_t start = 0; start <= length;) {
        size_t run = 0;
        while (run < LONGEST_RUN && start + run < length && buffer[start + run] != 0) {
            run++;
        }
        board_send((uint8_t)(run + 1));
        for (size_t i = 0; i < run; i++) {
            board_send(buffer[start + i]);
        }
        /* Every run but a full one stands for a zero as well. */
        start += run + (run < LONGEST_RUN);
    }
    board_send(0);
}
