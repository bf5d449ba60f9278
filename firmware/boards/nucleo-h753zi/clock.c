/* From the 64 MHz internal oscillator to 480 MHz, or to 400 MHz on revision Y silicon. */
#include "chip.h"

#define PLL_INPUT_HZ 2000000u

static void await_voltage(void) {
    while (!(PWR->D3CR & PWR_D3CR_VOSRDY)) {
    }
}

static void raise_voltage(bool overdrive) {
    set_field(&PWR->D3CR, PWR_D3CR_VOS, PWR_D3CR_VOS); /* VOS1 */
    (void)PWR->D3CR;
    await_voltage();
    if (overdrive) { /* VOS0 */
        enable_clock(&RCC->APB4ENR, RCC_APB4ENR_SYSCFGEN);
        SYSCFG->PWRCR |= SYSCFG_PWRCR_ODEN;
        (void)SYSCFG->PWRCR;
        await_voltage();
    }
}

/* The ST-LINK supplies this clock through a solder bridge that users remove, so it may never come. */
static bool start_external_clock(void) {
    RCC->CR |= RCC_CR_HSEBYP;
    RCC->CR |= RCC_CR_HSEON;
    for (int milliseconds = 0; milliseconds < 100; milliseconds++) {
        if (RCC->CR & RCC_CR_HSERDY) {
            return true;
        }
        for (uint32_t turns = INTERNAL_HZ / 1000 / 4; turns > 0; turns--) {
            __NOP();
        }
    }
    RCC->CR &= ~RCC_CR_HSEON;
    return false;
}

static void start_pll(bool external, uint32_t hz) {
    const uint32_t divisor = (external ? EXTERNAL_HZ : INTERNAL_HZ) / PLL_INPUT_HZ;
    const uint32_t multiplier = 2 * hz / PLL_INPUT_HZ;
    set_field(&RCC->PLLCKSELR, RCC_PLLCKSELR_PLLSRC | RCC_PLLCKSELR_DIVM1,
              (external ? RCC_PLLCKSELR_PLLSRC_HSE : RCC_PLLCKSELR_PLLSRC_HSI) |
                  divisor << RCC_PLLCKSELR_DIVM1_Pos);
    /* The wide VCO, an input of 2 to 4 MHz, and the P output alone. */
    RCC->PLLCFGR = RCC_PLLCFGR_PLL1RGE_1 | RCC_PLLCFGR_DIVP1EN;
    RCC->PLL1DIVR = (multiplier - 1) << RCC_PLL1DIVR_N1_Pos | (2 - 1) << RCC_PLL1DIVR_P1_Pos |
                    (4 - 1) << RCC_PLL1DIVR_Q1_Pos | (2 - 1) << RCC_PLL1DIVR_R1_Pos;
    RCC->CR |= RCC_CR_PLL1ON;
    while (!(RCC->CR & RCC_CR_PLL1RDY)) {
    }
}

/* AXI and AHB at half the core's clock, every APB at a quarter, and flash slowed to match. */
static void slow_buses_and_flash(void) {
    RCC->D1CFGR = RCC_D1CFGR_HPRE_DIV2 | RCC_D1CFGR_D1PPRE_DIV2;
    RCC->D2CFGR = RCC_D2CFGR_D2PPRE1_DIV2 | RCC_D2CFGR_D2PPRE2_DIV2;
    RCC->D3CFGR = RCC_D3CFGR_D3PPRE_DIV2;
    const uint32_t access = FLASH_ACR_LATENCY_4WS | 2u << FLASH_ACR_WRHIGHFREQ_Pos;
    FLASH->ACR = access;
    while ((FLASH->ACR & (FLASH_ACR_LATENCY | FLASH_ACR_WRHIGHFREQ)) != access) {
    }
}

board_clock clock_init(void) {
    const bool overdrive = !is_before_revision_v();
    const uint32_t hz = overdrive ? 480000000u : 400000000u;
    raise_voltage(overdrive);
    const bool external = start_external_clock();
    start_pll(external, hz);
    slow_buses_and_flash();
    set_field(&RCC->CFGR, RCC_CFGR_SW, RCC_CFGR_SW_PLL1);
    while ((RCC->CFGR & RCC_CFGR_SWS) != RCC_CFGR_SWS_PLL1) {
    }
    return (board_clock){.hz = hz, .silicon_revision = silicon_revision(), .external = external};
}
