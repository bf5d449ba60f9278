/* What every firmware says of itself: BUFFER_INFO and BUFFER_MANIFEST. */
#ifndef OSSICLE_INFO_H
#define OSSICLE_INFO_H

#include "board.h"
#include "server.h"

#define BUILD_HASH_BYTES 16

/* From identity.S. */
extern const uint8_t ossicle_build_hash[BUILD_HASH_BYTES];

void info_init(board_clock clock);

/* An interrupt spoils the test. */
void info_test_counters(void);

void info_measure_stack(void);

/* Empty for any other buffer. */
server_buffer info_buffer(unsigned number);

#endif
