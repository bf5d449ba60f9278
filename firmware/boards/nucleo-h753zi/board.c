#include "chip.h"

#define DWT_UNLOCK_KEY 0xC5ACCE55u
#define NO_ACCESS 0u
#define READ_ONLY 6u
#define SPAN_BITS(bits) (((bits) - 1u) << MPU_RASR_SIZE_Pos)

static void protect_memory(void) {
    /* Nothing is fitted at 0x60000000-0xDFFFFFFF, and a speculative read there can hang the bus. The
     * region spans the address space in eighths, of which the lowest three and the top one are left out. */
    MPU->RNR = 0;
    MPU->RBAR = 0;
    MPU->RASR = MPU_RASR_XN_Msk | NO_ACCESS << MPU_RASR_AP_Pos | MPU_RASR_S_Msk |
                0x87u << MPU_RASR_SRD_Pos | SPAN_BITS(32) | MPU_RASR_ENABLE_Msk;
    /* ITCM starts at address zero, where a store through a null pointer would rewrite a kernel. */
    MPU->RNR = 1;
    MPU->RBAR = D1_ITCMRAM_BASE;
    MPU->RASR = READ_ONLY << MPU_RASR_AP_Pos | 1u << MPU_RASR_TEX_Pos |
                SPAN_BITS(16) | MPU_RASR_ENABLE_Msk;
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
