#include "chip.h"

#define DWT_UNLOCK_KEY 0xC5ACCE55u

#define CLOSED (MPU_RASR_XN_Msk | MPU_RASR_S_Msk)
#define READ_ONLY (6u << MPU_RASR_AP_Pos | 1u << MPU_RASR_TEX_Pos)
#define STACK_GUARD_BITS 17

static void protect_memory(void) {
    /* Nothing is fitted at 0x60000000-0xDFFFFFFF, and a speculative read there can hang the bus. The
     * region spans the address space in eighths, of which the lowest three and the top one are left out. */
    set_region(0, 0, 32, CLOSED | 0x87u << MPU_RASR_SRD_Pos);
    /* ITCM starts at address zero, where a store through a null pointer would rewrite a kernel. */
    set_region(1, D1_ITCMRAM_BASE, 16, READ_ONLY);
    /* Below the stack. The bus would refuse an overflow too, but only after the store had retired. */
    set_region(2, D1_DTCMRAM_BASE - (1u << STACK_GUARD_BITS), STACK_GUARD_BITS, CLOSED);
    MPU->CTRL = MPU_CTRL_PRIVDEFENA_Msk | MPU_CTRL_ENABLE_Msk;
    __DSB();
    __ISB();
}

void board_start_counters(void) {
    CoreDebug->DEMCR |= CoreDebug_DEMCR_TRCENA_Msk;
    DWT->LAR = DWT_UNLOCK_KEY;
    DWT->CTRL |= DWT_CTRL_CYCCNTENA_Msk;
}

board_clock board_init(void) {
    protect_memory();
    const board_clock clock = clock_init();
    SCB_EnableICache();
    SCB_EnableDCache();
    serial_init(clock.hz / 4);
    board_start_counters();
    return clock;
}
