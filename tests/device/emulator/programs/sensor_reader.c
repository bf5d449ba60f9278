/* Sends the host the IIM-42652's identity, and then its FIFO every 10 ms, after a count of its bytes. */
#include "program.h"

#define MILLISECOND 480000
#define SELECT(low) (GPIOA->BSRR = (low) ? GPIO_BSRR_BR4 : GPIO_BSRR_BS4)

static volatile unsigned ticks, transfers;
static uint8_t *const buffer = (uint8_t *)D3_SRAM_BASE;

static void on_tick(void) { ticks++; }

static void on_transfer(void) {
    DMA1->HIFCR = ~0u;
    transfers++;
}

VECTORS = {INTERRUPT(SysTick_IRQn) = on_tick, INTERRUPT(DMA1_Stream7_IRQn) = on_transfer};

static void pause(unsigned milliseconds) {
    for (const unsigned end = ticks + milliseconds + 1; ticks != end;) {
        __WFI();
    }
}

static void open_frame(unsigned count) {
    SPI1->CR2 = count;
    SELECT(1);
    SPI1->CR1 |= SPI_CR1_SPE;
    SPI1->CR1 |= SPI_CR1_CSTART;
}

static void close_frame(void) {
    AWAIT(SPI1->SR & SPI_SR_EOT);
    VARY(end);
    for (const uint32_t began = CYCLES; CYCLES - began < 100;) {
    }
    SPI1->IFCR = SPI_IFCR_EOTC | SPI_IFCR_TXTFC;
    SPI1->CR1 &= ~SPI_CR1_SPE;
    SELECT(0);
}

static uint32_t exchange(uint32_t bytes, unsigned count) {
    open_frame(count);
    uint32_t answer = 0;
    for (unsigned index = 0; index < count; index++) {
        *(volatile uint8_t *)&SPI1->TXDR = bytes >> 8 * index;
        VARY(byte);
        AWAIT(SPI1->SR & SPI_SR_RXP);
        answer = answer << 8 | *(volatile uint8_t *)&SPI1->RXDR;
    }
    close_frame();
    return answer & ~(0xFF << 8 * (count - 1));
}

static void set(uint8_t address, uint8_t content) { exchange(address | content << 8, 2); }

static void read_fifo(unsigned count) {
    const unsigned before = transfers;
    buffer[0] = 0xB0;
    set_stream(DMA1_Stream7, &SPI1->RXDR, buffer + 1, count + 1, DMA_SxCR_MINC | DMA_SxCR_TCIE);
    set_stream(DMA1_Stream4, &SPI1->TXDR, buffer, count + 1, DMA_SxCR_DIR_0);
    DMA1_Stream7->CR |= DMA_SxCR_EN, DMA1_Stream4->CR |= DMA_SxCR_EN;
    SPI1->CFG1 |= SPI_CFG1_RXDMAEN | SPI_CFG1_TXDMAEN;
    open_frame(count + 1);
    while (transfers == before) {
        __WFI();
    }
    close_frame();
    SPI1->CFG1 &= ~(SPI_CFG1_RXDMAEN | SPI_CFG1_TXDMAEN);
    for (unsigned index = 0; index < count; index++) {
        put(buffer[2 + index]);
    }
}

void test(void) {
    begin(handlers);
    SysTick_Config(MILLISECOND);
    uncache(buffer, 12);
    RCC->AHB1ENR |= RCC_AHB1ENR_DMA1EN;
    RCC->APB2ENR |= RCC_APB2ENR_SPI1EN;
    RCC->D2CCIP1R = RCC_D2CCIP1R_SPI123SEL_2;
    DMAMUX1_Channel7->CCR = 37, DMAMUX1_Channel4->CCR = 38;
    NVIC_EnableIRQ(DMA1_Stream7_IRQn);
    SPI1->CR1 = SPI_CR1_SSI;
    SPI1->CFG1 |= SPI_CFG1_MBR_1; /* 8 MHz */
    SPI1->CFG2 = SPI_CFG2_MASTER | SPI_CFG2_SSM | SPI_CFG2_AFCNTR;
    SELECT(0);
    set_pin(GPIOA, 4, OUTPUT, 0), set_pin(GPIOB, 3, ALTERNATE, 5);
    set_pin(GPIOB, 4, ALTERNATE, 5), set_pin(GPIOD, 7, ALTERNATE, 5);
    GPIOB->PUPDR = GPIO_PUPDR_PUPD4_0;
    VARY(bus);
    pause(3);
    put(exchange(0xF5, 2));
    set(0x11, 1);
    VARY(reset);
    pause(1);
    set(0x50, 0x45); /* 4 g at 2 kHz */
    set(0x5F, 0x01), set(0x16, 0x40);
    VARY(settings);
    set(0x4E, 3);
    VARY(on);
    pause(20);
    set(0x4B, 2);
    for (;;) {
        pause(9);
        VARY(read);
        const uint32_t count = exchange(0xAE, 3);
        report(count);
        if (count && count <= 2048) {
            read_fifo(count);
        }
    }
}
