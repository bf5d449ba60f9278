#include "stream.h"

#include <string.h>

#include "ossicle_drift.h"
#include "ossicle_port.h"
#include "ossicle_rate.h"

/* On an STM32H7, DMA1 and DMA2 cannot reach DTCM and do not see the data cache. Have the linker script put
 * .dma_buffers in SRAM1, and the MPU mark that as not cacheable. The state is fastest in DTCM. */
#if defined(__ARM_ARCH_7EM__)
#define DMA_BUFFER __attribute__((section(".dma_buffers"), aligned(32)))
#define MODEL_STATE __attribute__((section(".bss.ossicle_state"), aligned(32)))
#else
#define DMA_BUFFER
#define MODEL_STATE
#endif

#define RING_FRAMES (STREAM_PLAYED_HOPS * STREAM_HOP_FRAMES)
#define FULL_SCALE 32767.0f
#define OFFSET_SHARE (2 * 3.14159265f * 5 / STREAM_RATE) /* a high-pass filter at 5 Hz */
#define FADE_STEP (1 / (0.008f * STREAM_RATE))
#define TAIL_FRAMES (STREAM_HOP_FRAMES < STREAM_BUS_RATE / 500 ? STREAM_HOP_FRAMES : STREAM_BUS_RATE / 500)
#define FALLBACK_SHARE 0.3f
#define RAW_INPUT (STREAM_HEARS_MIC ? STREAM_MIC : STREAM_BODY)

/* The microphone waits for a tracked sensor, so that the model hears the two in step. */
#if STREAM_SENSOR_RATE
#define SENSOR_DELAY_US (OSSICLE_DRIFT_DELAY * 1000000 / STREAM_SENSOR_RATE + STREAM_SENSOR_DELAY_US)
#define SENSOR_DELAY ((SENSOR_DELAY_US * (STREAM_RATE / 10) + 50000) / 100000)
#define MIC_WAIT (SENSOR_DELAY - OSSICLE_DOWNSAMPLE_DELAY(STREAM_FACTOR))
_Static_assert(STREAM_SENSOR_RATE <= STREAM_RATE && MIC_WAIT >= 0, "the sensor is faster than the model");
_Static_assert(STREAM_HOP *STREAM_SENSOR_RATE / STREAM_RATE * 9 / 8 < OSSICLE_DRIFT_CAPACITY,
               "raise OSSICLE_DRIFT_CAPACITY");
#endif

_Static_assert(STREAM_BUS_RATE % STREAM_RATE == 0 && STREAM_FACTOR <= OSSICLE_LARGEST_FACTOR,
               "the buses' rate must be 1 to 6 times the model's");
_Static_assert(STREAM_PLAYED_HOPS >= (STREAM_LEAD_FRAMES ? 4 : 2) &&
                   STREAM_LEAD_FRAMES <= STREAM_HOP_FRAMES &&
                   (STREAM_PLAYED_HOPS & (STREAM_PLAYED_HOPS - 1)) == 0,
               "the ring must be a power of two of hops, with room for the lead");

__typeof__(stream_captured) stream_captured DMA_BUFFER;
__typeof__(stream_played) stream_played DMA_BUFFER;

typedef struct {
    ossicle_converter converter;
    float offset;
    bool offset_is_known;
    stream_word previous;
    unsigned unchanged_frames;
} input;

static input inputs[STREAM_INPUTS];
static stream_hop latest;

/* Each has one writer, so none needs a lock. They count from the last start. */
static volatile uint32_t hops_filled, hops_played;
static volatile bool settled;
static uint32_t hops_taken, hops_before_start;
static volatile uint32_t hops_dropped;

static struct {
    ossicle_converter converter;
    int16_t raw[STREAM_MODEL_DELAY + STREAM_HOP]; /* as late as the model's output */
    float raw_offset;
    float enhanced_share, raw_share;
    volatile int16_t last_sample;
    volatile bool wants_raw;
} output;

#ifdef STREAM_MODEL
static STREAM_MODEL(state) state MODEL_STATE;
#endif

OSSICLE_INLINE int16_t rounded(float value) {
    value = value > FULL_SCALE ? FULL_SCALE : value < -FULL_SCALE - 1 ? -FULL_SCALE - 1 : value;
    return (int16_t)(value + (value < 0 ? -0.5f : 0.5f));
}

OSSICLE_INLINE bool is_full_scale(float value) { return __builtin_fabsf(value) >= FULL_SCALE - 1; }

static void note_connection(int which, bool connected) {
    stream_input_status *const status = &latest.inputs[which];
    status->losses += settled && status->connected && !connected;
    inputs[which].offset_is_known &= status->connected || !connected;
    status->connected = connected;
}

/* With no gain the samples pass unchanged, and the model removes their offset itself. */
static void amplify(int which, const float *samples, float gain, bool removes_offset, bool clipped_already) {
    input *const from = &inputs[which];
    stream_input_status *const status = &latest.inputs[which];
    float offset = from->offset_is_known ? from->offset : samples[0];
    float peak = status->peak / (1 + 2.0f * STREAM_HOP / STREAM_RATE);
    for (int index = 0; index < STREAM_HOP; index++) {
        offset += OFFSET_SHARE * (samples[index] - offset);
        const float value = gain * (samples[index] - (removes_offset ? offset : 0));
        const float swing = gain * __builtin_fabsf(samples[index] - offset);
        peak = swing > peak ? swing : peak;
        status->clipped += settled && !clipped_already && is_full_scale(value);
        latest.heard[which][index] = rounded(value);
    }
    from->offset = offset;
    from->offset_is_known = settled;
    status->peak = peak;
}

/* A hop of one word of the frame, at the model's rate. Gives whether any of it was at full scale. */
OSSICLE_INLINE bool read_word(int which, unsigned half, int word, int bits, float *samples) {
    input *const from = &inputs[which];
    const stream_word driven = (stream_word)(~0u << (STREAM_WORD_BITS - bits));
    unsigned clipped = 0;
    for (int index = 0; index < STREAM_HOP; index++) {
        float group[OSSICLE_LARGEST_FACTOR] = {0};
        bool clips = false;
        for (int phase = 0; phase < STREAM_FACTOR; phase++) {
            const stream_word value = stream_captured[half][index * STREAM_FACTOR + phase][word] & driven;
            from->unchanged_frames = value != from->previous ? 0 : from->unchanged_frames + 1;
            from->previous = value;
            group[phase] = (float)value * (STREAM_WORD_BITS == 16 ? 1 : 0x1p-16f);
            clips |= is_full_scale(group[phase]);
        }
        samples[index] = STREAM_FACTOR == 1 ? group[0] : ossicle_downsample(&from->converter, group);
        clipped += clips;
    }
    const bool stuck = from->unchanged_frames >= STREAM_BUS_RATE / 2;
    from->unchanged_frames = stuck ? STREAM_BUS_RATE / 2 : from->unchanged_frames;
    note_connection(which, !stuck);
    latest.inputs[which].clipped += settled ? clipped : 0;
    return clipped > 0;
}

#if STREAM_SENSOR_RATE

static struct {
    ossicle_drift drift;
    struct {
        float samples[STREAM_HOP];
        unsigned clipped;
        bool tracked;
    } halves[2];
    volatile uint32_t hops_read;
} sensor;

void stream_sensor_read(const int16_t *samples, unsigned count) {
    const unsigned half = (hops_filled - 1) % 2;
    sensor.halves[half].clipped = 0;
    for (unsigned index = 0; index < count; index++) {
        ossicle_drift_push(&sensor.drift, samples[index]);
        sensor.halves[half].clipped += is_full_scale(samples[index]);
    }
    sensor.halves[half].tracked = ossicle_drift_pull(&sensor.drift, sensor.halves[half].samples);
    latest.sensor_hz = ossicle_drift_hz(&sensor.drift);
    OSSICLE_BARRIER();
    sensor.hops_read = hops_filled;
}

static void hear_body(unsigned half) {
    const unsigned clipped = sensor.halves[half].clipped;
    note_connection(STREAM_BODY, sensor.halves[half].tracked);
    latest.inputs[STREAM_BODY].clipped += settled ? clipped : 0;
    amplify(STREAM_BODY, sensor.halves[half].samples, STREAM_BODY_GAIN, true, clipped > 0);
}

#else

#define MIC_WAIT 0

static void hear_body(unsigned half) {
    static float samples[STREAM_HOP];
    const bool clipped = read_word(STREAM_BODY, half, STREAM_BODY_WORD, STREAM_BODY_BITS, samples);
    amplify(STREAM_BODY, samples, STREAM_BODY_GAIN, STREAM_BODY_GAIN > 1, clipped);
}

#endif

static void hear_mic(unsigned half) {
    static float samples[MIC_WAIT + STREAM_HOP];
    memmove(samples, samples + STREAM_HOP, MIC_WAIT * sizeof *samples);
    const bool clipped = read_word(STREAM_MIC, half, STREAM_MIC_WORD, STREAM_MIC_BITS, samples + MIC_WAIT);
    amplify(STREAM_MIC, samples, STREAM_MIC_GAIN, STREAM_MIC_GAIN > 1, clipped);
}

static void enhance(int16_t *enhanced) {
#ifdef STREAM_MODEL
    STREAM_MODEL(process)(&state, latest.heard[STREAM_BODY], latest.heard[STREAM_MIC], enhanced);
    latest.inputs[STREAM_BODY].health = STREAM_MODEL(health)(&state, OSSICLE_BODY);
    latest.inputs[STREAM_MIC].health = STREAM_MODEL(health)(&state, OSSICLE_MIC);
#else
    memset(enhanced, 0, STREAM_HOP * sizeof *enhanced);
#endif
    memmove(output.raw, output.raw + STREAM_HOP, STREAM_MODEL_DELAY * sizeof *output.raw);
    memcpy(output.raw + STREAM_MODEL_DELAY, latest.heard[RAW_INPUT], sizeof latest.heard[RAW_INPUT]);
}

/* The first frame in the ring of what was made from the `filled`th hop. */
OSSICLE_INLINE unsigned place_of(uint32_t filled) {
    return (filled + 1) % STREAM_PLAYED_HOPS * STREAM_HOP_FRAMES + STREAM_LEAD_FRAMES;
}

OSSICLE_INLINE void put(unsigned frame, int16_t sample) {
    frame -= frame < RING_FRAMES ? 0 : RING_FRAMES;
    for (int word = 0; word < STREAM_PLAYED_WORDS; word++) {
        ((int16_t *)stream_played)[frame * STREAM_PLAYED_WORDS + word] = sample;
    }
}

OSSICLE_INLINE float approach(float share, float goal) {
    return share < goal - FADE_STEP ? share + FADE_STEP : share > goal + FADE_STEP ? share - FADE_STEP : goal;
}

static void play(const int16_t *enhanced, unsigned frame) {
    float enhanced_goal = 1, raw_goal = 0;
#ifdef STREAM_MODEL
    /* The model takes seconds to notice a dead sensor, and may mute the wearer meanwhile. */
    if (STREAM_SENSOR_RATE && STREAM_HEARS_MIC && !latest.inputs[STREAM_BODY].connected) {
        enhanced_goal = 1 - FALLBACK_SHARE, raw_goal = FALLBACK_SHARE;
    }
#endif
    if (output.wants_raw) {
        enhanced_goal = 0, raw_goal = 1;
    }
    int16_t sample = 0;
    for (int index = 0; index < STREAM_HOP; index++) {
        output.enhanced_share = approach(output.enhanced_share, enhanced_goal);
        output.raw_share = approach(output.raw_share, raw_goal);
        output.raw_offset += OFFSET_SHARE * (output.raw[index] - output.raw_offset);
        const float raw = output.raw[index] - output.raw_offset;
        float group[OSSICLE_LARGEST_FACTOR] = {output.enhanced_share * enhanced[index] +
                                               output.raw_share * raw};
        if (STREAM_FACTOR > 1) {
            ossicle_upsample(&output.converter, group[0], group);
        }
        for (int phase = 0; phase < STREAM_FACTOR; phase++) {
            put(frame++, sample = rounded(STREAM_OUTPUT_GAIN * group[phase]));
        }
    }
    output.last_sample = sample;
}

void stream_restart(void) {
    hops_before_start += hops_filled + 1;
    hops_filled = hops_taken = 0;
    hops_played = STREAM_SETTLE_HOPS;
    settled = STREAM_SETTLE_HOPS == 0;
    memset(stream_played, 0, sizeof stream_played);
    memset(output.raw, 0, sizeof output.raw);
    ossicle_converter_reset(&output.converter);
    output.enhanced_share = !output.wants_raw;
    output.raw_share = 0;
    output.last_sample = 0;
#if STREAM_SENSOR_RATE
    sensor.hops_read = 0;
#endif
#ifdef STREAM_MODEL
    STREAM_MODEL(reset)(&state);
#endif
}

void stream_start(void) {
#ifdef STREAM_MODEL
    STREAM_MODEL(init)(&state);
#endif
#if STREAM_SENSOR_RATE
    ossicle_drift_init(&sensor.drift, STREAM_SENSOR_RATE, STREAM_RATE, STREAM_HOP);
#endif
    memset(inputs, 0, sizeof inputs);
    if (STREAM_FACTOR > 1) {
        ossicle_converter_init(&output.converter, STREAM_FACTOR);
        inputs[STREAM_BODY].converter = inputs[STREAM_MIC].converter = output.converter;
    }
    hops_dropped = 0;
    stream_restart();
}

void stream_half_filled(void) {
    const uint32_t filled = hops_filled;
    /* What has been played is wiped, so that a hop that never comes is silence and not an echo. */
    memset(stream_played[filled % STREAM_PLAYED_HOPS], 0, sizeof stream_played[0]);
    if (settled && hops_played != filled) {
        hops_dropped++;
        /* Down to that silence without a click. */
        const int last_sample = output.last_sample;
        for (int index = 0; index < TAIL_FRAMES; index++) {
            put(place_of(filled) + index, (int16_t)(last_sample * (TAIL_FRAMES - 1 - index) / TAIL_FRAMES));
        }
        output.last_sample = 0;
    }
    settled = settled || filled + 1 > STREAM_SETTLE_HOPS;
    hops_filled = filled + 1;
}

bool stream_poll(void) {
    static int16_t enhanced[STREAM_HOP];
    const uint32_t filled = hops_filled;
#if STREAM_SENSOR_RATE
    if (filled != sensor.hops_read) {
        return false;
    }
#endif
    if (filled == hops_taken) {
        return false;
    }
    hops_taken = filled;
    const bool is_heard = settled;
    OSSICLE_BARRIER(); /* The samples are read only after the count. */

    /* The receive DMA has just left this half, and comes back to it in one hop. */
    if (STREAM_HEARS_BODY) {
        hear_body((filled - 1) % 2);
    }
    if (STREAM_HEARS_MIC) {
        hear_mic((filled - 1) % 2);
    }
    if (!is_heard) {
        return false;
    }
    enhance(enhanced);
    latest.number = hops_before_start + filled;

    const bool follows_a_gap = hops_played != filled - 1;
    if (hops_filled != filled) {
        /* Late. If that keeps happening, the next hop is given up too, or nothing else would ever run. */
        hops_taken = follows_a_gap ? hops_filled : filled;
        return true;
    }
    hops_played = filled;
    if (follows_a_gap) {
        ossicle_converter_reset(&output.converter);
        output.enhanced_share = output.raw_share = 0;
    }
    play(enhanced, place_of(filled));
    return true;
}

void stream_play_raw(bool raw) { output.wants_raw = raw; }

uint32_t stream_hops_dropped(void) { return hops_dropped; }

const stream_hop *stream_latest(void) { return &latest; }
