/* Memory for DMA, the watchdog, the button and the LEDs. */
#include "peripherals.h"

#define UNCACHED (MPU_RASR_XN_Msk | 3u << MPU_RASR_AP_Pos | 1u << MPU_RASR_TEX_Pos)
#define SRAM1_BITS 17

#define WATCHDOG_START 0xCCCC
#define WATCHDOG_UNLOCK 0x5555
#define WATCHDOG_FEED 0xAAAA
#define WATCHDOG_RELOAD (64 * 8 - 1) /* It counts 32 kHz divided by 4. */

/* From the linker script. */
extern uint32_t dma_buffers_start[], dma_buffers_end[];

static bool reset_by_watchdog;

static void prepare_memory(void) {
    enable_clock(&RCC->AHB2ENR, RCC_AHB2ENR_D2SRAM1EN);
    enable_clock(&RCC->AHB1ENR, RCC_AHB1ENR_DMA1EN);
    set_region(3, D2_AHBSRAM_BASE, SRAM1_BITS, UNCACHED);
    __DSB();
    __ISB();
    /* The core may have read ahead into it while it was still cacheable. */
    SCB_CleanInvalidateDCache();
    /* In whole words, which is what its ECC covers. */
    for (volatile uint32_t *word = dma_buffers_start; word != dma_buffers_end; word++) {
        *word = 0;
    }
}

static void start_watchdog(void) {
    reset_by_watchdog = RCC->RSR & RCC_RSR_IWDG1RSTF;
    RCC->RSR |= RCC_RSR_RMVF;
    IWDG1->KR = WATCHDOG_START;
    IWDG1->KR = WATCHDOG_UNLOCK;
    IWDG1->PR = 0;
    IWDG1->RLR = WATCHDOG_RELOAD;
    while (IWDG1->SR) {
    }
    board_feed_watchdog();
}

void board_prepare_live(board_clock clock) {
    prepare_memory();
    start_watchdog();
    /* Without this, the PLLs would drift down unnoticed. Its NMI ends in a restart on the internal clock. */
    if (clock.external) {
        RCC->CR |= RCC_CR_CSSHSEON;
    }
    configure_pin(PIN_BUTTON, PIN_INPUT, 0, PULL_DOWN);
    configure_pin(PIN_GREEN_LED, PIN_OUTPUT, 0, PULL_NONE);
    configure_pin(PIN_YELLOW_LED, PIN_OUTPUT, 0, PULL_NONE);
    configure_pin(PIN_RED_LED, PIN_OUTPUT, 0, PULL_NONE);
    audio_init(clock);
    SysTick->LOAD = clock.hz / BOARD_TICK_HZ - 1;
}

void board_feed_watchdog(void) { IWDG1->KR = WATCHDOG_FEED; }

bool board_was_reset_by_watchdog(void) { return reset_by_watchdog; }

bool board_button_is_down(void) { return port_of(PIN_BUTTON)->IDR >> PIN_BUTTON % 16 & 1; }

void board_light(bool green, bool yellow, bool red) {
    static unsigned lit;
    const unsigned wanted = green | yellow << 1 | red << 2;
    if (wanted != lit) {
        drive_pin(PIN_GREEN_LED, green);
        drive_pin(PIN_YELLOW_LED, yellow);
        drive_pin(PIN_RED_LED, red);
    }
    lit = wanted;
}
