#include "info.h"

#include <string.h>

#include "engine.h"
#include "stopwatch.h"

/* From identity.S. */
extern const uint8_t ossicle_manifest[];
extern const uint32_t ossicle_manifest_bytes;

/* From the linker script: bytes used in flash, and in fast code, fast data and bulk memory. */
extern const uint32_t ossicle_memory_used[4];

static struct {
    uint8_t build_hash[BUILD_HASH_BYTES];
    board_clock clock;
    uint32_t memory_used[4];
    uint32_t stack_used;
    uint32_t manifest_bytes;
    cost counter_test;
    uint32_t division_test_cycles;
} info;

void info_init(board_clock clock) {
    info.clock = clock;
    memcpy(info.build_hash, ossicle_build_hash, sizeof info.build_hash);
    memcpy(info.memory_used, ossicle_memory_used, sizeof info.memory_used);
    info.manifest_bytes = ossicle_manifest_bytes;
}

void info_test_counters(void) {
    info.counter_test = stopwatch_test();
    info.division_test_cycles = stopwatch_test_division().cycles;
}

void info_measure_stack(void) { info.stack_used = board_stack_used(); }

server_buffer info_buffer(unsigned number) {
    switch (number) {
    case BUFFER_INFO:
        return (server_buffer){&info, NULL, sizeof info};
    case BUFFER_MANIFEST:
        return (server_buffer){ossicle_manifest, NULL, ossicle_manifest_bytes};
    default:
        return (server_buffer){0};
    }
}
