/* Plays what it hears, two halves of a buffer later. It uses other parts of the chip than our firmware does:
 * PLL3, DMA2's high streams, block B as the master and sender, and cached buffers. */
#include "program.h"

#define HALF 64
#define IN SAI1_Block_A
#define OUT SAI1_Block_B
#define IN_STREAM DMA2_Stream5
#define OUT_STREAM DMA2_Stream6

static uint32_t *heard, *played;

static void on_half(void) {
    const unsigned first = DMA2->HISR & DMA_HISR_HTIF5 ? 0 : HALF;
    DMA2->HIFCR = DMA_HIFCR_CHTIF5 | DMA_HIFCR_CTCIF5;
    int invalidates = 1, cleans = 1;
    VARY(half);
    if (invalidates) {
        SCB_InvalidateDCache_by_Addr(heard + first, 4 * HALF);
    }
    for (unsigned index = first; index < first + HALF; index++) {
        ((volatile uint32_t *)played)[index] = heard[index];
    }
    if (cleans) {
        SCB_CleanDCache_by_Addr(played + first, 4 * HALF);
    }
    GPIOB->BSRR = IN->SR & OUT->SR & SAI_xSR_OVRUDR ? 1 : 0;
}

VECTORS = {INTERRUPT(DMA2_Stream5_IRQn) = on_half};

static void set_frame(SAI_Block_TypeDef *block) {
    block->FRCR = 63 | 31 << SAI_xFRCR_FSALL_Pos | SAI_xFRCR_FSDEF | SAI_xFRCR_FSOFF;
    block->SLOTR = SAI_xSLOTR_SLOTSZ_1 | 1 << SAI_xSLOTR_NBSLOT_Pos | 3 << SAI_xSLOTR_SLOTEN_Pos;
}

void test(void) {
    begin(handlers);
    heard = (uint32_t *)D1_AXISRAM_BASE, played = heard + 2 * HALF;
    RCC->AHB1ENR |= RCC_AHB1ENR_DMA2EN;
    RCC->APB2ENR |= RCC_APB2ENR_SAI1EN;
    /* 64 MHz / 25 x 96 / 20 is 12.288 MHz. */
    RCC->PLLCKSELR = RCC->PLLCKSELR & ~RCC_PLLCKSELR_DIVM3 | 25 << RCC_PLLCKSELR_DIVM3_Pos;
    RCC->PLLCFGR |= RCC_PLLCFGR_PLL3RGE_1 | RCC_PLLCFGR_DIVP3EN;
    RCC->PLL3DIVR = 95 << RCC_PLL3DIVR_N3_Pos | 19 << RCC_PLL3DIVR_P3_Pos;
    RCC->D2CCIP1R = RCC_D2CCIP1R_SAI1SEL_1;
    VARY(clocks);
    RCC->CR |= RCC_CR_PLL3ON;
    AWAIT(RCC->CR & RCC_CR_PLL3RDY);

    set_pin(GPIOF, 8, ALTERNATE, 6), set_pin(GPIOF, 9, ALTERNATE, 6);
    set_pin(GPIOF, 6, ALTERNATE, 6), set_pin(GPIOD, 6, ALTERNATE, 6), set_pin(GPIOB, 0, OUTPUT, 0);
    GPIOD->PUPDR = GPIO_PUPDR_PUPD6_1;
    const uint32_t common = SAI_xCR1_DS_2 | SAI_xCR1_DS_1 | SAI_xCR1_CKSTR; /* 24 bits */
    OUT->CR1 = common | 3 << SAI_xCR1_MCKDIV_Pos;
    IN->CR1 = common | SAI_xCR1_MODE_0 | SAI_xCR1_MODE_1 | SAI_xCR1_SYNCEN_0;
    set_frame(IN), set_frame(OUT);

    for (unsigned index = 0; index < 2 * HALF; index++) {
        ((volatile uint32_t *)played)[index] = 0;
    }
    SCB_CleanDCache();
    const uint32_t words = DMA_SxCR_PSIZE_1 | DMA_SxCR_MSIZE_1 | DMA_SxCR_MINC | DMA_SxCR_CIRC;
    set_stream(IN_STREAM, &IN->DR, heard, 2 * HALF, words | DMA_SxCR_HTIE | DMA_SxCR_TCIE);
    set_stream(OUT_STREAM, &OUT->DR, played, 2 * HALF, words | DMA_SxCR_DIR_0);
    DMAMUX1_Channel13->CCR = 87, DMAMUX1_Channel14->CCR = 88;
    NVIC_EnableIRQ(DMA2_Stream5_IRQn);
    VARY(settings);
    IN_STREAM->CR |= DMA_SxCR_EN, OUT_STREAM->CR |= DMA_SxCR_EN;
    IN->CR1 |= SAI_xCR1_DMAEN, OUT->CR1 |= SAI_xCR1_DMAEN;
    VARY(enable);
    IN->CR1 |= SAI_xCR1_SAIEN, OUT->CR1 |= SAI_xCR1_SAIEN;
    VARY(running);
    rest();
}
