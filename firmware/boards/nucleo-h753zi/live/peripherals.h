/* Shared by this folder's files. Sequences follow ST's drivers, STMicroelectronics/stm32h7xx_hal_driver. */
#ifndef OSSICLE_PERIPHERALS_H
#define OSSICLE_PERIPHERALS_H

#include "chip.h"
#include "live_board.h"

/* A pin is 16 times its port, and its number. The build defines a PIN_ for each in board.toml. */
enum { PIN_INPUT, PIN_OUTPUT, PIN_ALTERNATE };
enum { PULL_NONE, PULL_UP, PULL_DOWN };

static inline GPIO_TypeDef *port_of(unsigned pin) {
    return (GPIO_TypeDef *)(GPIOA_BASE + pin / 16 * (GPIOB_BASE - GPIOA_BASE));
}

static inline void drive_pin(unsigned pin, bool high) {
    port_of(pin)->BSRR = 1u << (pin % 16 + (high ? 0 : 16));
}

/* An output starts at the level that it is pulled to. */
static inline void configure_pin(unsigned pin, unsigned mode, unsigned function, unsigned pull) {
    GPIO_TypeDef *const port = port_of(pin);
    const unsigned pair = 2 * (pin % 16), nibble = 4 * (pin % 8);
    enable_clock(&RCC->AHB4ENR, RCC_AHB4ENR_GPIOAEN << pin / 16);
    drive_pin(pin, pull == PULL_UP);
    set_field(&port->AFR[pin % 16 / 8], 0xFu << nibble, function << nibble);
    set_field(&port->OSPEEDR, 3u << pair,
              1u << pair); /* enough for 12 MHz, with edges that jumper wires bear */
    set_field(&port->PUPDR, 3u << pair, pull << pair);
    set_field(&port->MODER, 3u << pair, mode << pair);
}

/* Streams of DMA1, all in its low registers. */
enum { CAPTURE_STREAM, PLAY_STREAM, SPI_RECEIVE_STREAM, SPI_SEND_STREAM };

#define STREAM_FLAGS 0x3Du

static inline DMA_Stream_TypeDef *dma_stream(unsigned stream) { return DMA1_Stream0 + stream; }

static inline uint32_t dma_flags(unsigned stream, uint32_t of_stream_0) {
    return of_stream_0 << (stream % 2 * 6 + stream / 2 * 16);
}

static inline void dma_stop(unsigned stream) {
    dma_stream(stream)->CR &= ~(DMA_SxCR_TCIE | DMA_SxCR_HTIE | DMA_SxCR_TEIE);
    dma_stream(stream)->CR &= ~DMA_SxCR_EN;
    while (dma_stream(stream)->CR & DMA_SxCR_EN) {
    }
    DMA1->LIFCR = dma_flags(stream, STREAM_FLAGS);
}

/* The stream must be stopped. Its FIFO stays off, as after a reset. */
static inline void dma_start(unsigned stream, uint32_t request, const volatile void *peripheral,
                             const void *memory, uint32_t count, uint32_t control) {
    (DMAMUX1_Channel0 + stream)->CCR = request;
    dma_stream(stream)->CR = control;
    dma_stream(stream)->NDTR = count;
    dma_stream(stream)->PAR = (uint32_t)peripheral;
    dma_stream(stream)->M0AR = (uint32_t)memory;
    __DSB();
    dma_stream(stream)->CR = control | DMA_SxCR_EN;
}

void audio_init(board_clock clock);
void audio_acknowledge(void);

/* Gives whether the read is complete. */
bool spi_acknowledge(void);

void serial_start_interrupts(void);
void serial_interrupt(void);

#endif
