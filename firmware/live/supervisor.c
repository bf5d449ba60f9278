#include "supervisor.h"

#include "accelerometer.h"
#include "live_board.h"
#include "live_config.h"
#include "ossicle_signal_types.h"
#include "recorder.h"

#define TICKS(milliseconds) ((milliseconds)*BOARD_TICK_HZ / 1000)
#define QUIETEST_TICKS (TICKS(1000 * STREAM_HOP / STREAM_RATE) + 3)
#define LONGEST_WORK_TICKS TICKS(1000)
#define RING_FRAMES (STREAM_PLAYED_HOPS * STREAM_HOP_FRAMES)

static const board_audio buses = {
    .rate = STREAM_BUS_RATE,
    .tdm = LIVE_TDM,
    .slots = LIVE_SLOTS,
    .slot_bits = STREAM_WORD_BITS,
    .captured_slots = LIVE_CAPTURED_SLOTS,
    .captured = stream_captured,
    .captured_words = sizeof stream_captured / sizeof(stream_word),
    .played = stream_played,
    .played_words = sizeof stream_played / sizeof(int16_t),
};

/* Written before it is read, unless the watchdog caused this start. */
static volatile struct {
    uint32_t watchdog_resets;
    board_fault fault;
} survivor BOARD_SURVIVES_RESET;

static supervisor_status status;
static uint32_t cycles_a_millisecond;

static bool started, reading_sensor;
static uint32_t hops_since_start, quiet_ticks;
static volatile uint32_t hop_time, work_ticks;
static volatile bool working;

/* The next tick starts everything again. That is the one cure for every fault of the buses. */
static void stop(void) {
    board_audio_stop();
    if (STREAM_SENSOR_RATE) {
        board_spi_abort();
        accelerometer_restart();
    }
    started = reading_sensor = false;
    status.running = false;
}

static void start(void) {
    stream_restart();
    hops_since_start = quiet_ticks = 0;
    started = true;
    board_audio_start(&buses);
}

/* The transmit DMA's place in its long ring shows an interrupt that came late, or one that was missed. */
static bool is_out_of_step(void) {
    const unsigned slack = STREAM_LEAD_FRAMES + STREAM_BUS_RATE / 1000;
    const unsigned due = hops_since_start % STREAM_PLAYED_HOPS * STREAM_HOP_FRAMES;
    const unsigned fetched = board_audio_words_fetched() / STREAM_PLAYED_WORDS;
    return (fetched + RING_FRAMES + slack - due) % RING_FRAMES > 2 * slack;
}

static void hand_over(const int16_t *samples, unsigned count) {
#if STREAM_SENSOR_RATE
    stream_sensor_read(samples, count);
#else
    (void)samples, (void)count;
#endif
    board_request_work();
}

static void on_hop_captured(void) {
    const uint32_t now = board_time(), interval = now - hop_time;
    hop_time = now;
    hops_since_start++;
    quiet_ticks = 0;
    if (board_audio_overran() || is_out_of_step() || reading_sensor) {
        status.overruns++;
        stop();
    } else if (status.running && interval > status.hop_cycles + 2 * cycles_a_millisecond) {
        status.clock_stops++; /* too briefly for the ticks to notice */
        stop();
    } else {
        status.running = true;
        reading_sensor = STREAM_SENSOR_RATE && accelerometer_begin_read();
        stream_half_filled();
        if (!reading_sensor) {
            hand_over(0, 0);
        }
    }
}

static void on_spi_read(void) {
    const int16_t *samples = 0;
    const unsigned count = STREAM_SENSOR_RATE ? accelerometer_end_read(&samples) : 0;
    reading_sensor = false;
    hand_over(samples, count);
}

static void work(void) {
    const uint32_t began = hop_time;
    work_ticks = 0;
    working = true;
    if (stream_poll()) {
        recorder_keep(stream_latest());
        const uint32_t cycles = board_time() - began;
        status.busy_cycles += cycles;
        status.worst_cycles = cycles > status.worst_cycles ? cycles : status.worst_cycles;
        status.hops++;
    }
    working = false;
}

/* A press is two ticks down after five up, which no bounce looks like. */
static void read_button(void) {
    static unsigned history = ~0u; /* so a button held at power-on is no press */
    static bool armed;
    history = history << 1 | board_button_is_down();
    armed |= (history & 0x1F) == 0;
    if (armed && (history & 3) == 3) {
        armed = false;
        status.button_presses++;
        status.raw = !status.raw;
        stream_play_raw(status.raw);
    }
}

static bool has_failed(int input) {
    const stream_input_status *const state = &stream_latest()->inputs[input];
    return stream_latest()->number && (!state->connected || state->health == OSSICLE_ABSENT);
}

static void light_leds(void) {
    static uint32_t mishaps_shown, yellow_ticks;
    const uint32_t mishaps =
        stream_hops_dropped() + status.overruns + status.clock_stops + status.watchdog_resets;
    yellow_ticks = mishaps != mishaps_shown ? TICKS(1000) : yellow_ticks - (yellow_ticks > 0);
    mishaps_shown = mishaps;
    const uint32_t blink_ticks = status.raw ? TICKS(100) : TICKS(500);
    board_light(status.running && status.ticks / blink_ticks % 2 == 0, yellow_ticks > 0,
                (STREAM_HEARS_BODY && has_failed(STREAM_BODY)) ||
                    (STREAM_HEARS_MIC && has_failed(STREAM_MIC)));
}

static void on_tick(void) {
    status.ticks++;
    if (!working || ++work_ticks < LONGEST_WORK_TICKS) {
        board_feed_watchdog();
    }
    if (started && ++quiet_ticks > QUIETEST_TICKS) {
        /* A DMA that is kept off the bus stops the interrupts too. A clock that never ran counts once. */
        const bool overran = board_audio_overran();
        status.overruns += overran && status.running;
        status.clock_stops += !overran && (status.running || status.clock_stops == 0);
        stop();
    } else if (!started && !working) {
        start();
    }
    read_button();
    light_leds();
}

void supervisor_start(board_clock clock) {
    static const board_handlers handlers = {on_hop_captured, on_spi_read, on_tick, work};
    board_prepare_live(clock);
    if (board_was_reset_by_watchdog()) {
        status.watchdog_resets = survivor.watchdog_resets + 1;
        status.fault = survivor.fault;
    }
    survivor.watchdog_resets = status.watchdog_resets;
    survivor.fault = (board_fault){0};
    cycles_a_millisecond = clock.hz / 1000;
    status.hop_cycles = clock.hz / 100 / (STREAM_RATE / 100) * STREAM_HOP;
    stream_start();
    if (STREAM_SENSOR_RATE) {
        board_spi_init();
    }
    board_start_interrupts(&handlers);
}

supervisor_status supervisor_read_status(void) {
    board_mask_interrupts();
    supervisor_status copy = status;
    copy.late_hops = stream_hops_dropped();
    copy.sensor_hz = stream_latest()->sensor_hz;
    for (int input = 0; input < STREAM_INPUTS; input++) {
        copy.inputs[input] = stream_latest()->inputs[input];
    }
    board_unmask_interrupts();
    return copy;
}

void supervisor_halt(const board_fault *fault) {
    board_audio_stop();
    survivor.fault = *fault;
    board_light(false, true, true);
    for (;;) {
        board_sleep();
    }
}
