/* SPI1 as a master in mode 3, at 8 MHz from the internal oscillator, which outlives a fault of the PLLs. */
#include "peripherals.h"

#define SPI1_FUNCTION 5
#define RECEIVE_REQUEST 37
#define SEND_REQUEST 38
#define BIT_CYCLES (BOARD_CLOCK_HZ / 8000000)
/* There is no CRC, but its size must stay one that exists. */
#define BYTES_AT_8_MHZ                                                                                       \
    (2u << SPI_CFG1_MBR_Pos | (8 - 1) << SPI_CFG1_CRCSIZE_Pos | (8 - 1) << SPI_CFG1_DSIZE_Pos)

void board_spi_init(void) {
    set_field(&RCC->D2CCIP1R, RCC_D2CCIP1R_SPI123SEL, RCC_D2CCIP1R_SPI123SEL_2);
    enable_clock(&RCC->APB2ENR, RCC_APB2ENR_SPI1EN);
    SPI1->CR1 = SPI_CR1_SSI; /* first, or becoming a master is a mode fault */
    SPI1->CFG1 = BYTES_AT_8_MHZ;
    /* AFCNTR holds the clock high between transfers. */
    SPI1->CFG2 = SPI_CFG2_MASTER | SPI_CFG2_SSM | SPI_CFG2_CPOL | SPI_CFG2_CPHA | SPI_CFG2_AFCNTR;
    configure_pin(PIN_SENSOR_SELECT, PIN_OUTPUT, 0, PULL_UP);
    configure_pin(PIN_SENSOR_CLOCK, PIN_ALTERNATE, SPI1_FUNCTION, PULL_UP);
    configure_pin(PIN_SENSOR_OUT, PIN_ALTERNATE, SPI1_FUNCTION, PULL_NONE);
    configure_pin(PIN_SENSOR_IN, PIN_ALTERNATE, SPI1_FUNCTION, PULL_UP);
}

static void begin(void) {
    drive_pin(PIN_SENSOR_SELECT, false);
    SPI1->CR1 = SPI_CR1_SSI | SPI_CR1_SPE;
    SPI1->CR1 = SPI_CR1_SSI | SPI_CR1_SPE | SPI_CR1_CSTART;
}

static void await_end(void) {
    while (!(SPI1->SR & SPI_SR_EOT)) {
    }
}

static void end(void) {
    /* An erratum: EOT comes before the last clock is over, and switching off would cut that short. */
    for (unsigned cycles = 0; cycles < BIT_CYCLES; cycles++) {
        __NOP();
    }
    SPI1->IFCR = SPI_IFCR_EOTC | SPI_IFCR_TXTFC | SPI_IFCR_OVRC | SPI_IFCR_SUSPC;
    SPI1->CR1 = SPI_CR1_SSI;
    drive_pin(PIN_SENSOR_SELECT, true);
}

/* The FIFOs hold 16 bytes. */
void board_spi_exchange(uint8_t *bytes, unsigned count) {
    SPI1->CR2 = count;
    begin();
    for (unsigned index = 0; index < count; index++) {
        *(volatile uint8_t *)&SPI1->TXDR = bytes[index];
    }
    await_end();
    for (unsigned index = 0; index < count; index++) {
        bytes[index] = *(volatile uint8_t *)&SPI1->RXDR;
    }
    end();
}

void board_spi_read(uint8_t command, uint8_t *dma_buffer, unsigned count) {
    static uint8_t repeated BOARD_DMA_BUFFER; /* The part ignores all but the first. */
    repeated = command;
    dma_start(SPI_RECEIVE_STREAM, RECEIVE_REQUEST, &SPI1->RXDR, dma_buffer, count,
              DMA_SxCR_MINC | DMA_SxCR_PL_0 | DMA_SxCR_TCIE);
    SPI1->CFG1 = BYTES_AT_8_MHZ | SPI_CFG1_RXDMAEN;
    dma_start(SPI_SEND_STREAM, SEND_REQUEST, &SPI1->TXDR, &repeated, count, DMA_SxCR_DIR_0);
    SPI1->CR2 = count;
    SPI1->CFG1 = BYTES_AT_8_MHZ | SPI_CFG1_RXDMAEN | SPI_CFG1_TXDMAEN;
    begin();
}

void board_spi_abort(void) {
    if (SPI1->CR1 & SPI_CR1_CSTART) { /* The byte in hand is finished first. */
        SPI1->CR1 |= SPI_CR1_CSUSP;
        for (unsigned reads = 0; reads < 8 * BIT_CYCLES && SPI1->CR1 & SPI_CR1_CSTART; reads++) {
        }
    }
    dma_stop(SPI_SEND_STREAM);
    dma_stop(SPI_RECEIVE_STREAM);
    end();
    SPI1->CFG1 = BYTES_AT_8_MHZ;
    NVIC_ClearPendingIRQ(DMA1_Stream2_IRQn);
}

bool spi_acknowledge(void) {
    if (!(DMA1->LISR & DMA_LISR_TCIF2)) {
        return false;
    }
    await_end();
    board_spi_abort();
    return true;
}
