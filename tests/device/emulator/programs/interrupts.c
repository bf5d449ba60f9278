/* Three interrupts that write their letters to the port, a system timer, and the panel. */
#include "program.h"

#define A TIM2_IRQn
#define B TIM3_IRQn
#define C SAI1_IRQn
#define PEND(interrupt) (NVIC_SetPendingIRQ(interrupt), __DSB(), __ISB())

static volatile unsigned ticks;
static volatile float scrap;

static void on_a(void) { put('A'), put('a'); }
static void on_nmi(void) { put('0' + (RCC->CR & RCC_CR_HSERDY ? 1 : 0)); }
static void on_c(void) { put('C'), put('c'); }
static void on_pendsv(void) { put('P'), put('p'); }

static void on_b(void) {
    put('B');
    VARY(in_b);
    put('b');
}

static void on_serial(void) {
    while (USART3->ISR & USART_ISR_RXNE_RXFNE) {
        put(USART3->RDR + 1);
    }
}

/* Spoils every register and flag that a function may. */
static void on_tick(void) {
    ticks++;
    __asm volatile("mvn r0, #0; mov r1, r0; mov r2, r0; mov r3, r0; mov r12, r0; msr APSR_nzcvqg, r0\n"
                   "vldm %0, {s0-s15}; vmsr fpscr, r0" ::"r"(0x08000000)
                   : "r0", "r1", "r2", "r3", "r12", "cc");
    VARY(in_tick);
}

/* Each step is in a block of its own, with flags or floats that must last into the next. */
static uint32_t churn(void) {
    uint32_t state = 1;
    float sum = 0;
    for (int turn = 0; turn < 3000; turn++) {
        state = state * 1664525 + 1013904223;
        __asm volatile(
            "uadd8 r1, %0, %0; cmp %0, #0; isb; sel r1, r1, %0; ite mi; addmi %0, r1; subpl %0, #3\n"
            "push {r1}; isb; pop {r1}; add %0, r1"
            : "+r"(state)::"r1", "cc");
        sum = sum * 0.99f + (float)(state >> 8);
        __ISB();
    }
    return state ^ (uint32_t)sum;
}

VECTORS = {INTERRUPT(A) = on_a,
           INTERRUPT(B) = on_b,
           INTERRUPT(C) = on_c,
           INTERRUPT(NonMaskableInt_IRQn) = on_nmi,
           INTERRUPT(PendSV_IRQn) = on_pendsv,
           INTERRUPT(SysTick_IRQn) = on_tick,
           INTERRUPT(USART3_IRQn) = on_serial,
           INTERRUPT(HardFault_IRQn) = hard_fault};

static void rank(unsigned a, unsigned b, unsigned c) {
    NVIC_SetPriority(A, a), NVIC_SetPriority(B, b), NVIC_SetPriority(C, c);
    NVIC_EnableIRQ(A), NVIC_EnableIRQ(B), NVIC_EnableIRQ(C);
}

static void start_watchdog(unsigned milliseconds) {
    IWDG1->KR = 0xCCCC, IWDG1->KR = 0x5555;
    IWDG1->PR = 3, IWDG1->RLR = milliseconds - 1;
    AWAIT(!IWDG1->SR);
    IWDG1->KR = 0xAAAA;
}

void test(void) {
    begin(handlers);
    VARY(main);
    put('$');
    rest();
}
