/* USART3 on PD8 and PD9, which the ST-LINK offers as a serial port. Polled, so that no interrupt
 * lands in timed code. */
#include "chip.h"

#define USART3_FUNCTION 7u

void serial_init(uint32_t bus_hz) {
    enable_clock(&RCC->AHB4ENR, RCC_AHB4ENR_GPIODEN);
    enable_clock(&RCC->APB1LENR, RCC_APB1LENR_USART3EN);
    set_field(&GPIOD->AFR[1], GPIO_AFRH_AFSEL8 | GPIO_AFRH_AFSEL9,
              USART3_FUNCTION << GPIO_AFRH_AFSEL8_Pos | USART3_FUNCTION << GPIO_AFRH_AFSEL9_Pos);
    set_field(&GPIOD->OSPEEDR, GPIO_OSPEEDR_OSPEED8, GPIO_OSPEEDR_OSPEED8_0);
    set_field(&GPIOD->PUPDR, GPIO_PUPDR_PUPD9, GPIO_PUPDR_PUPD9_0); /* a loose wire idles high */
    set_field(&GPIOD->MODER, GPIO_MODER_MODE8 | GPIO_MODER_MODE9, GPIO_MODER_MODE8_1 | GPIO_MODER_MODE9_1);

    USART3->BRR = (bus_hz + BOARD_BAUD / 2) / BOARD_BAUD;
    USART3->CR1 = USART_CR1_FIFOEN | USART_CR1_RE | USART_CR1_TE; /* the FIFO is set only while off */
    USART3->CR1 |= USART_CR1_UE;
}

/* Weak, since the live firmware has its own. */
__attribute__((weak)) uint8_t board_receive(void) {
    for (;;) {
        const uint32_t status = USART3->ISR;
        /* The frame's checksum finds what an overrun lost. */
        if (status & USART_ISR_ORE) {
            USART3->ICR = USART_ICR_ORECF;
        }
        if (status & USART_ISR_RXNE_RXFNE) {
            return (uint8_t)USART3->RDR;
        }
    }
}

__attribute__((weak)) void board_send(uint8_t byte) {
    while (!(USART3->ISR & USART_ISR_TXE_TXFNF)) {
    }
    USART3->TDR = byte;
}
