/* The serial application: it runs the model on what the host sends, and says what that cost. */
#include <string.h>

#include "engine.h"
#include "info.h"
#include "server.h"

static server_buffer find_buffer(unsigned number) {
    return number < BUFFER_SHAPE ? info_buffer(number) : engine_buffer(number);
}

static void act(unsigned actions) {
    if (actions >= ACTION_RESET) {
        engine_act(actions);
    }
    if (actions & ACTION_DESCRIBE) {
        info_test_counters();
        info_measure_stack();
    }
}

static void report_fault(const board_fault *fault) {
    struct {
        uint8_t build_hash[BUILD_HASH_BYTES];
        board_fault fault;
    } record = {.fault = *fault};
    memcpy(record.build_hash, ossicle_build_hash, BUILD_HASH_BYTES);
    server_report_fault(&record, sizeof record);
}

int main(void) {
    board_on_fault(report_fault);
    info_init(board_init());
    engine_init();
    server_run(&(server_application){find_buffer, act});
}
