/* The live firmware. The audio runs in interrupts. What is left of the core answers the host, and sleeps. */
#include "engine.h"
#include "info.h"
#include "live_board.h"
#include "ossicle_port.h"
#include "recorder.h"
#include "server.h"
#include "supervisor.h"

enum { BUFFER_STATUS = 0x100, BUFFER_BLOCK };
enum { ACTION_READ_STATUS = 0x40, ACTION_TAKE_BLOCK = 0x80 };

static supervisor_status status;
static recorder_block block;

/* The model is the very object code that `deploy` timed, hooks and all. */
void ossicle_layer_done(int layer) { (void)layer; }
void ossicle_stage_done(int stage) { (void)stage; }

static server_buffer find_buffer(unsigned number) {
    static const uint32_t no_shape[5];
    switch (number) {
    case BUFFER_SHAPE:
        return (server_buffer){no_shape, 0, sizeof no_shape};
    case BUFFER_STATUS:
        return (server_buffer){&status, 0, sizeof status};
    case BUFFER_BLOCK:
        return (server_buffer){&block, 0, sizeof block};
    default:
        return info_buffer(number);
    }
}

static void await_block(void) {
    const uint32_t began = supervisor_read_status().ticks;
    block.number = 0;
    while (!recorder_take(&block) && supervisor_read_status().ticks - began < BOARD_TICK_HZ / 10) {
        board_sleep();
    }
}

static void act(unsigned actions) {
    if (actions & ACTION_DESCRIBE) {
        info_measure_stack();
    }
    if (actions & ACTION_RESET) {
        recorder_forget();
    }
    if (actions & ACTION_TAKE_BLOCK) {
        await_block();
    }
    if (actions & ACTION_READ_STATUS) {
        status = supervisor_read_status();
    }
}

int main(void) {
    board_on_fault(supervisor_halt);
    const board_clock clock = board_init();
    info_init(clock);
    info_test_counters();
    supervisor_start(clock);
    server_run(&(server_application){find_buffer, act});
}
