/* A user's firmware for QEMU's MPS2 AN386, which has a CMSDK UART and timer and no DWT. */
#include <string.h>

#include "voice_measure.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CPACR REGISTER(0xE000ED88)
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_DIVIDER REGISTER(0x40004010)
#define TIMER_CONTROL REGISTER(0x40000000)
#define TIMER_VALUE REGISTER(0x40000004)
#define TIMER_RELOAD REGISTER(0x40000008)

extern char stack_top[], data_start[], data_end[], data_load[], bss_end[];

uint8_t voice_board_receive(void) {
    while (!(UART_STATE & 2)) {
    }
    return (uint8_t)UART_DATA;
}

void voice_board_send(uint8_t byte) {
    while (UART_STATE & 1) {
    }
    UART_DATA = byte;
}

void voice_board_start_cycles(void) { TIMER_CONTROL = 1; }

/* The timer counts down every 40 ns, and the test has QEMU make an instruction last 32 ns. */
uint32_t voice_board_cycles(void) { return ~TIMER_VALUE; }

void reset(void) {
    CPACR = 0xF << 20;
    __asm__ volatile("dsb\nisb" ::: "memory");
    memcpy(data_start, data_load, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(bss_end - data_end));
    UART_DIVIDER = 217;
    UART_CONTROL = 3;
    /* If the host opened the port first, QEMU looks at it again only after a read. */
    (void)UART_DATA;
    TIMER_RELOAD = ~0u;
    voice_measure(25000000, (uint32_t)data_load, (uint32_t)(bss_end - data_start));
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {stack_top, reset};
