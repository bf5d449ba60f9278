/* The serial port by interrupt, so that the core sleeps while it waits and a hop's work loses no byte. */
#include "peripherals.h"

/* Requests to this firmware carry no data, and are far shorter. */
static volatile uint8_t received[256];
static volatile uint8_t newest, oldest;

void serial_start_interrupts(void) { USART3->CR1 |= USART_CR1_RXNEIE_RXFNEIE; }

void serial_interrupt(void) {
    uint32_t status;
    while ((status = USART3->ISR) & USART_ISR_RXNE_RXFNE) {
        const uint8_t byte = (uint8_t)USART3->RDR, next = newest + 1;
        if (next != oldest) { /* The frame's checksum finds what was lost. */
            received[next] = byte;
            newest = next;
        }
    }
    if (status & USART_ISR_ORE) {
        USART3->ICR = USART_ICR_ORECF;
    }
    if (status & USART_ISR_TXFE && USART3->CR1 & USART_CR1_TXFEIE) {
        USART3->CR1 &= ~USART_CR1_TXFEIE;
    }
}

uint8_t board_receive(void) {
    while (newest == oldest) {
        /* Masked, or the byte could come between the test and the sleep. */
        board_mask_interrupts();
        if (newest == oldest) {
            board_sleep();
        }
        board_unmask_interrupts();
    }
    const uint8_t next = oldest + 1, byte = received[next];
    oldest = next;
    return byte;
}

void board_send(uint8_t byte) {
    while (!(USART3->ISR & USART_ISR_TXE_TXFNF)) {
        board_mask_interrupts();
        USART3->CR1 |= USART_CR1_TXFEIE;
        board_sleep();
        board_unmask_interrupts();
    }
    USART3->TDR = byte;
}
