/* What the live firmware needs from a board, beyond board.h. The `live` folder in the board's own provides
 * it, with a board_receive and a board_send that sleep while they wait. */
#ifndef OSSICLE_LIVE_BOARD_H
#define OSSICLE_LIVE_BOARD_H

#include <stdbool.h>

#include "board.h"

#define BOARD_TICK_HZ 100

/* Memory that DMA reaches and that is never cached. The second is not cleared at start-up. */
#define BOARD_DMA_BUFFER __attribute__((section(".dma_buffers")))
#define BOARD_SURVIVES_RESET __attribute__((section(".survivors")))

/* The first three share a priority, so none interrupts another. All three interrupt `work`. */
typedef struct {
    void (*hop_captured)(void); /* the receive DMA has filled a half, or failed */
    void (*spi_read)(void);
    void (*tick)(void);
    void (*work)(void);
} board_handlers;

/* Readies that memory and the pins, and starts a watchdog that resets the chip after 64 ms without food. */
void board_prepare_live(board_clock clock);
void board_feed_watchdog(void);
bool board_was_reset_by_watchdog(void);

void board_start_interrupts(const board_handlers *handlers);
void board_request_work(void);

/* In cycles. Unlike board_cycles, it goes on while the core sleeps. */
uint32_t board_time(void);

static inline void board_mask_interrupts(void) { __asm volatile("cpsid i" ::: "memory"); }
static inline void board_unmask_interrupts(void) { __asm volatile("cpsie i\nisb" ::: "memory"); }

/* Until an interrupt is pending, even a masked one. */
static inline void board_sleep(void) { __asm volatile("dsb\nwfi" ::: "memory"); }

bool board_button_is_down(void);
void board_light(bool green, bool yellow, bool red);

/* The board drives the clocks. The output is I2S, with a 16-bit word for each of its two slots. */
typedef struct {
    uint32_t rate;
    bool tdm;
    uint32_t slots, slot_bits;
    uint32_t captured_slots; /* a bit for each */
    void *captured;
    uint32_t captured_words;
    const void *played;
    uint32_t played_words;
} board_audio;

/* Starts both buffers from their tops. If the clock will not start, no hop ever comes. */
void board_audio_start(const board_audio *audio);

/* Silences the output at once. It works without the audio clock. */
void board_audio_stop(void);

/* Whether a word has been lost in either direction since the start. */
bool board_audio_overran(void);

/* The transmit DMA's place in its buffer. */
uint32_t board_audio_words_fetched(void);

void board_spi_init(void);

/* Sends a few bytes and replaces them with the answer. */
void board_spi_exchange(uint8_t *bytes, unsigned count);

/* Begins to send a command and receive `count` bytes, the first of which arrives during the command. */
void board_spi_read(uint8_t command, uint8_t *dma_buffer, unsigned count);

/* Ends any such read unannounced. */
void board_spi_abort(void);

#endif
