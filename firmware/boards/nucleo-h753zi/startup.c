/* Prepares memory for C. reset.S calls in here. */
#include "chip.h"

/* From the linker script. Each is aligned to 8 bytes. */
extern uint64_t itcm_start[], itcm_end[], data_start[], data_end[];
extern uint64_t bss_start[], bss_end[], axi_bss_start[], axi_bss_end[];
extern const uint64_t itcm_load[], data_load[];
extern const uint32_t vectors[], stack_bottom[], stack_top[];

int main(void);

const uint32_t stack_paint = 0xC0DEFACEu;

#define AXI_SRAM_READ_ISSUING (*(volatile uint32_t *)0x51008108u)
#define FMC_BANK_DISABLED 0x000030D2u

/* These store 64 bits at a time: the width that ECC covers in ITCM and AXI SRAM. */
static void copy(volatile uint64_t *to, const uint64_t *end, const uint64_t *from) {
    while (to != end) {
        *to++ = *from++;
    }
}

static void clear(volatile uint64_t *to, const uint64_t *end) {
    while (to != end) {
        *to++ = 0;
    }
}

_Noreturn void start(void) {
    SCB->VTOR = (uint32_t)vectors;
    if (is_before_revision_v()) {
        AXI_SRAM_READ_ISSUING = 1; /* or reads of AXI SRAM may be corrupt */
    }
    /* The external memory controller wakes with a bank on, which speculative reads would stall in. */
    enable_clock(&RCC->AHB3ENR, RCC_AHB3ENR_FMCEN);
    FMC_Bank1_R->BTCR[0] = FMC_BANK_DISABLED;
    RCC->AHB3ENR &= ~RCC_AHB3ENR_FMCEN;

    copy(itcm_start, itcm_end, itcm_load);
    copy(data_start, data_end, data_load);
    clear(bss_start, bss_end);
    clear(axi_bss_start, axi_bss_end);
    __DSB();
    __ISB();
    main();
    __builtin_trap();
}

_Noreturn void report_fault(uint32_t program_counter, uint32_t return_address) {
    /* The faulting code's registers are still owed to the abandoned stack. Cancel that. */
    FPU->FPCCR &= ~FPU_FPCCR_LSPACT_Msk;
    const uint32_t status = SCB->CFSR;
    const uint32_t address = status & SCB_CFSR_MMARVALID_Msk ? SCB->MMFAR : SCB->BFAR;
    application_fault(&(board_fault){program_counter, return_address, status, address});
}

uint32_t board_stack_used(void) {
    const uint32_t *word = stack_bottom;
    while (word != stack_top && *word == stack_paint) {
        word++;
    }
    return (uint32_t)stack_top - (uint32_t)word;
}
