/* The start of a program that names registers as ST's header does, so that it checks the models' numbers. */
#include "stm32h743xx.h"
#include "tiny.h"

#define VARY(point)
#define INTERRUPT(number) [16 + (number)]
#define VECTORS static void (*const handlers[166])(void) __attribute__((aligned(1024)))

extern uint8_t bss_start[], bss_end[];
static unsigned variant;

/* Takes the variant from the host, and answers, so that the bench's time waits for the test. */
static void begin(const void *table) {
    boot();
    for (volatile uint8_t *byte = bss_start; byte != bss_end; byte++) {
        *byte = 0;
    }
    SCB->VTOR = (uint32_t)table;
    RCC->AHB4ENR |= 0x7F;
    variant = get();
    put('.');
}

enum { INPUT, OUTPUT, ALTERNATE };

static void set_pin(GPIO_TypeDef *port, unsigned pin, unsigned mode, unsigned function) {
    port->AFR[pin / 8] = port->AFR[pin / 8] & ~(15u << pin % 8 * 4) | function << pin % 8 * 4;
    port->MODER = port->MODER & ~(3u << 2 * pin) | mode << 2 * pin;
}

static void set_stream(DMA_Stream_TypeDef *stream, volatile void *data, void *memory, unsigned count,
                       uint32_t control) {
    stream->PAR = (uint32_t)data;
    stream->M0AR = (uint32_t)memory;
    stream->NDTR = count;
    stream->CR = control;
}

static void uncache(void *start, unsigned size_bits) {
    MPU->RBAR = (uint32_t)start | MPU_RBAR_VALID_Msk;
    MPU->RASR = 3 << MPU_RASR_AP_Pos | 1 << MPU_RASR_TEX_Pos | (size_bits - 1) << MPU_RASR_SIZE_Pos |
                MPU_RASR_ENABLE_Msk;
    MPU->CTRL = MPU_CTRL_PRIVDEFENA_Msk | MPU_CTRL_ENABLE_Msk;
}

static void rest(void) {
    for (;;) {
        __WFI();
    }
}
