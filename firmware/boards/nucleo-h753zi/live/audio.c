/* SAI1: block A receives and drives the clocks, and block B transmits. */
#include "peripherals.h"

#define SAI1_FUNCTION 6
#define CAPTURE_REQUEST 87
#define PLAY_REQUEST 88

/* 1.6 MHz x 192 / 25 is 12.288 MHz, which is 256 x 48 kHz. */
#define PLL_INPUT_HZ 1600000u
#define PLL_MULTIPLIER 192
#define PLL_DIVISOR 25
#define UNDIVIDED_RATE 48000

#define MASTER_TRANSMITS 0
#define MASTER_RECEIVES SAI_xCR1_MODE_0
#define SLAVE_TRANSMITS (SAI_xCR1_MODE_1 | SAI_xCR1_SYNCEN_0)
#define DATA_OF_16_BITS SAI_xCR1_DS_2
#define DATA_OF_32_BITS SAI_xCR1_DS
#define HALF_WORDS (DMA_SxCR_PSIZE_0 | DMA_SxCR_MSIZE_0)
#define WORDS (DMA_SxCR_PSIZE_1 | DMA_SxCR_MSIZE_1)
#define ROUND_A_BUFFER (DMA_SxCR_CIRC | DMA_SxCR_MINC | DMA_SxCR_PL)

static uint32_t played_words;
static bool dma_failed;

/* For a millisecond or two at most. What has not happened by then shows as a stopped clock. */
static bool await_bits(const volatile uint32_t *word, uint32_t mask, bool any_set) {
    for (uint32_t began = DWT->CYCCNT; DWT->CYCCNT - began < BOARD_CLOCK_HZ / 1000;) {
        if (((*word & mask) != 0) == any_set) {
            return true;
        }
    }
    return false;
}

void audio_init(board_clock clock) {
    const uint32_t source_hz = clock.external ? EXTERNAL_HZ : INTERNAL_HZ;
    set_field(&RCC->PLLCKSELR, RCC_PLLCKSELR_DIVM2, source_hz / PLL_INPUT_HZ << RCC_PLLCKSELR_DIVM2_Pos);
    /* An input of 1 to 2 MHz, which takes the medium VCO, and the P output alone. */
    RCC->PLLCFGR |= RCC_PLLCFGR_PLL2VCOSEL | RCC_PLLCFGR_DIVP2EN;
    set_field(&RCC->D2CCIP1R, RCC_D2CCIP1R_SAI1SEL, RCC_D2CCIP1R_SAI1SEL_0);
    enable_clock(&RCC->APB2ENR, RCC_APB2ENR_SAI1EN);
}

/* Pulled down, so that an unplugged part reads as silence and a stopped bus plays it. */
static void connect_pins(bool tdm) {
    static const uint8_t pins[] = {PIN_MASTER_CLOCK,      PIN_BIT_CLOCK, PIN_FRAME_CLOCK,
                                   PIN_AUDIO_IN,          PIN_AUDIO_OUT, PIN_OUTPUT_BIT_CLOCK,
                                   PIN_OUTPUT_FRAME_CLOCK};
    for (unsigned index = 0; index < sizeof pins - (tdm ? 0 : 2); index++) {
        configure_pin(pins[index], PIN_ALTERNATE, SAI1_FUNCTION, PULL_DOWN);
    }
}

/* Data changes on the falling edge and is read on the rising one, a bit after the frame clock's edge. */
static void set_frame(SAI_Block_TypeDef *block, bool tdm, uint32_t slots, uint32_t slot_bits, uint32_t used) {
    const uint32_t bits = slots * slot_bits;
    const uint32_t sync = tdm ? SAI_xFRCR_FSPOL : SAI_xFRCR_FSDEF | (bits / 2 - 1) << SAI_xFRCR_FSALL_Pos;
    block->FRCR = (bits - 1) | sync | SAI_xFRCR_FSOFF;
    block->SLOTR = (slot_bits == 16 ? SAI_xSLOTR_SLOTSZ_0 : SAI_xSLOTR_SLOTSZ_1) |
                   (slots - 1) << SAI_xSLOTR_NBSLOT_Pos | used << SAI_xSLOTR_SLOTEN_Pos;
}

/* Its ready flag outlasts it for a moment, and must not be taken for the next lock. */
static bool start_pll(uint32_t divisor) {
    if (!await_bits(&RCC->CR, RCC_CR_PLL2RDY, false)) {
        return false;
    }
    set_field(&RCC->PLL2DIVR, RCC_PLL2DIVR_N2 | RCC_PLL2DIVR_P2,
              (PLL_MULTIPLIER - 1) << RCC_PLL2DIVR_N2_Pos | (divisor - 1) << RCC_PLL2DIVR_P2_Pos);
    RCC->CR |= RCC_CR_PLL2ON;
    return await_bits(&RCC->CR, RCC_CR_PLL2RDY, true);
}

void board_audio_start(const board_audio *audio) {
    /* The PLL does any odd division, after which the SAI's clocks would be far from square. */
    const uint32_t slower = UNDIVIDED_RATE / audio->rate, by_pll = slower % 2 ? slower : 1;
    board_start_counters();
    if (!start_pll(PLL_DIVISOR * by_pll)) {
        return;
    }
    SAI_Block_TypeDef *const in = SAI1_Block_A, *const out = SAI1_Block_B;
    const bool wide = audio->slot_bits == 32;
    const uint32_t clocks = slower / by_pll << SAI_xCR1_MCKDIV_Pos | SAI_xCR1_CKSTR;
    /* Revision Y has no switch for the master clock, which is then always on. */
    in->CR1 = MASTER_RECEIVES | clocks | (wide ? DATA_OF_32_BITS : DATA_OF_16_BITS) |
              (is_before_revision_v() ? 0 : SAI_xCR1_MCKEN);
    set_frame(in, audio->tdm, audio->slots, audio->slot_bits, audio->captured_slots);
    /* An I2S amplifier cannot follow a TDM frame, so there block B makes clocks of its own. */
    out->CR1 = (audio->tdm ? MASTER_TRANSMITS : SLAVE_TRANSMITS) | clocks | DATA_OF_16_BITS;
    out->CR2 = SAI_xCR2_FTH_1; /* kept half full */
    set_frame(out, false, 2, audio->tdm ? 32 : audio->slot_bits, 3);
    connect_pins(audio->tdm);

    played_words = audio->played_words;
    dma_start(CAPTURE_STREAM, CAPTURE_REQUEST, &in->DR, audio->captured, audio->captured_words,
              ROUND_A_BUFFER | (wide ? WORDS : HALF_WORDS) | DMA_SxCR_HTIE | DMA_SxCR_TCIE | DMA_SxCR_TEIE);
    dma_start(PLAY_STREAM, PLAY_REQUEST, &out->DR, audio->played, audio->played_words,
              ROUND_A_BUFFER | HALF_WORDS | DMA_SxCR_DIR_0);
    in->CR1 |= SAI_xCR1_DMAEN;
    out->CR1 |= SAI_xCR1_DMAEN;
    /* The transmitter needs a word in hand, and a slave must be enabled before its master. */
    if (await_bits(&out->SR, SAI_xSR_FLVL, true)) {
        out->CR1 |= SAI_xCR1_SAIEN;
        in->CR1 |= SAI_xCR1_SAIEN;
    }
}

/* By reset, because clearing SAIEN waits for the end of a frame that a dead clock never finishes. */
void board_audio_stop(void) {
    RCC->APB2RSTR |= RCC_APB2RSTR_SAI1RST;
    RCC->APB2RSTR &= ~RCC_APB2RSTR_SAI1RST;
    dma_stop(CAPTURE_STREAM);
    dma_stop(PLAY_STREAM);
    NVIC_ClearPendingIRQ(DMA1_Stream0_IRQn);
    RCC->CR &= ~RCC_CR_PLL2ON;
    dma_failed = false;
}

void audio_acknowledge(void) {
    const uint32_t flags = DMA1->LISR;
    DMA1->LIFCR = flags & dma_flags(CAPTURE_STREAM, STREAM_FLAGS);
    dma_failed |= (flags & (DMA_LISR_TEIF0 | DMA_LISR_TEIF1)) != 0;
}

bool board_audio_overran(void) {
    return dma_failed || (SAI1_Block_A->SR | SAI1_Block_B->SR) & SAI_xSR_OVRUDR;
}

uint32_t board_audio_words_fetched(void) { return played_words - dma_stream(PLAY_STREAM)->NDTR; }
