/* The interrupts and their priorities. */
#include "peripherals.h"

/* The port comes first, since its FIFO holds 160 us. */
enum { SERIAL_PRIORITY = 0, AUDIO_PRIORITY = 4, WORK_PRIORITY = 15 };

#define VECTOR(interrupt) (16 + (interrupt))

void fault_entry(void);

static board_handlers handlers;
static volatile uint32_t tick_time;

static void capture_interrupt(void) {
    audio_acknowledge();
    handlers.hop_captured();
}

static void spi_interrupt(void) {
    if (spi_acknowledge()) {
        handlers.spi_read();
    }
}

static void tick_interrupt(void) {
    tick_time += SysTick->LOAD + 1;
    handlers.tick();
}

static void work_interrupt(void) { handlers.work(); }

/* It ends with the last interrupt that is ever enabled, and is aligned as a table of all 166 would be. */
static void (*const live_vectors[])(void) __attribute__((aligned(1024))) = {
    [VECTOR(NonMaskableInt_IRQn)... VECTOR(DebugMonitor_IRQn)] = fault_entry,
    [VECTOR(PendSV_IRQn)] = work_interrupt,
    [VECTOR(SysTick_IRQn)] = tick_interrupt,
    [VECTOR(DMA1_Stream0_IRQn)] = capture_interrupt,
    [VECTOR(DMA1_Stream2_IRQn)] = spi_interrupt,
    [VECTOR(USART3_IRQn)] = serial_interrupt,
};

static void enable(IRQn_Type interrupt, uint32_t priority) {
    NVIC_SetPriority(interrupt, priority);
    NVIC_EnableIRQ(interrupt);
}

void board_start_interrupts(const board_handlers *given) {
    handlers = *given;
    SCB->VTOR = (uint32_t)live_vectors;
    __DSB();
    NVIC_SetPriority(PendSV_IRQn, WORK_PRIORITY);
    NVIC_SetPriority(SysTick_IRQn, AUDIO_PRIORITY);
    enable(DMA1_Stream0_IRQn, AUDIO_PRIORITY);
    enable(DMA1_Stream2_IRQn, AUDIO_PRIORITY);
    serial_start_interrupts();
    enable(USART3_IRQn, SERIAL_PRIORITY);
    SysTick->VAL = 0;
    SysTick->CTRL = SysTick_CTRL_CLKSOURCE_Msk | SysTick_CTRL_TICKINT_Msk | SysTick_CTRL_ENABLE_Msk;
}

void board_request_work(void) { SCB->ICSR = SCB_ICSR_PENDSVSET_Msk; }

uint32_t board_time(void) {
    board_mask_interrupts();
    uint32_t left = SysTick->VAL, ticks_end = tick_time;
    /* The counter has wrapped, and its interrupt has not run yet. */
    if (SCB->ICSR & SCB_ICSR_PENDSTSET_Msk) {
        left = SysTick->VAL;
        ticks_end += left ? SysTick->LOAD + 1 : 0;
    }
    board_unmask_interrupts();
    return ticks_end - left;
}
