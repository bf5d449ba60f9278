"""The NVIC, SysTick, the watchdog and the panel, against what Arm's and ST's manuals promise."""

import time

import pytest
from tiny_firmware import build_program, read_words, running

from ossicle.device.emulator import Bench
from ossicle.support.errors import ToolError

ALL_AT_ONCE = "__disable_irq(); PEND(A); PEND(B); PEND(C); put('-'); __enable_irq(); __ISB()"
EXTERNAL = "RCC->CR |= RCC_CR_HSEBYP; RCC->CR |= RCC_CR_HSEON; AWAIT(RCC->CR & RCC_CR_HSERDY)"
ORDERS = {
    "by priority": ({"main": f"rank(3, 2, 1); {ALL_AT_ONCE}"}, "-CcBbAa"),
    "by number among equals": ({"main": f"rank(2, 2, 2); {ALL_AT_ONCE}"}, "-AaBbCc"),
    "only the more urgent nests": ({"main": "rank(2, 2, 1); PEND(B)", "in_b": "PEND(A); PEND(C)"}, "BCcbAa"),
    "a subpriority never nests": (
        {"main": "NVIC_SetPriorityGrouping(5); rank(4, 6, 3); PEND(B)", "in_b": "PEND(A); PEND(C)"},
        "BCcbAa",
    ),
    "BASEPRI": (
        {
            "main": "rank(5, 4, 3); __set_BASEPRI(0x40); PEND(A); PEND(B); PEND(C); put('-');"
            "__set_BASEPRI(0); __ISB()"
        },
        "Cc-BbAa",
    ),
    "disabled stays pending": (
        {"main": "PEND(A); put('0' + NVIC_GetPendingIRQ(A)); rank(1, 1, 1); __DSB(); __ISB()"},
        "1Aa",
    ),
    "cleared never comes": ({"main": "PEND(A); NVIC_ClearPendingIRQ(A); rank(1, 1, 1); __ISB()"}, ""),
    "PendSV waits for the rest": (
        {
            "main": "rank(1, 2, 3); NVIC_SetPriority(PendSV_IRQn, 15); PEND(B)",
            "in_b": "SCB->ICSR = SCB_ICSR_PENDSVSET_Msk; PEND(C); put('0' + NVIC_GetActive(B))",
        },
        "B1bCcPp",
    ),
    "a masked interrupt ends a sleep": (
        {"main": "rank(1, 1, 1); __disable_irq(); PEND(A); __WFI(); put('-'); __enable_irq(); __ISB()"},
        "-Aa",
    ),
}
PROGRAMS = {name: variant for name, (variant, _) in ORDERS.items()} | {
    "churn": {
        "main": "report(churn()); SysTick_Config(997); uint32_t sum = churn(); SysTick->CTRL = 0;"
        "report(sum); report(ticks)"
    },
    "sleep": {
        "main": "SysTick_Config(4800000); uint32_t began = CYCLES; while (ticks < 100) __WFI();"
        "report(CYCLES - began)"
    },
    "spin": {"main": "SysTick_Config(480000); AWAIT(0)", "in_tick": "if (ticks == 5) put('5')"},
    "echo": {"main": "USART3->CR1 |= USART_CR1_RXNEIE_RXFNEIE; NVIC_EnableIRQ(USART3_IRQn)"},
    "watchdog": {
        "main": "report(RCC->RSR & (RCC_RSR_IWDG1RSTF | RCC_RSR_PORRSTF)); RCC->RSR |= RCC_RSR_RMVF;"
        "start_watchdog(50); set_pin(GPIOB, 0, OUTPUT, 0); GPIOB->ODR = 1;SysTick_Config(4800000)",
        "in_tick": "if (ticks <= 20) IWDG1->KR = 0xAAAA",
    },
    "panel": {
        "main": "set_pin(GPIOC, 13, INPUT, 0); set_pin(GPIOB, 14, OUTPUT, 0); SysTick_Config(480000)",
        "in_tick": "GPIOB->BSRR = GPIOC->IDR & GPIO_IDR_ID13 ? GPIO_BSRR_BS14 : GPIO_BSRR_BR14",
    },
    "secured": {"main": f"{EXTERNAL}; RCC->CR |= RCC_CR_CSSHSEON; __disable_irq()"},
    "unsecured": {"main": EXTERNAL},
    "no stack": {
        "main": "rank(1, 1, 1); __disable_irq(); PEND(A); __set_MSP(0x20000010); __enable_irq(); AWAIT(0)"
    },
}
REFUSALS = {
    "VTOR is no multiple of 1024": "SCB->VTOR += 256; rank(1, 1, 1)",
    "SCB_SCR is given the bits 0x4": "SCB->SCR = SCB_SCR_SLEEPDEEP_Msk",
    "SYST_RVR is given the bits 0x1000000": "SysTick->LOAD = 1 << 24",
    "IWDG1_RLR is written before": "IWDG1->KR = 0xCCCC; IWDG1->RLR = 9",
    "fed before its new settings": "IWDG1->KR = 0xCCCC; IWDG1->KR = 0x5555; IWDG1->PR = 1;IWDG1->KR = 0xAAAA",
    "MPU region at 0x24000100 is not aligned": "uncache((void *)0x24000100, 10)",
}
PROGRAMS |= {cause: {"main": code} for cause, code in REFUSALS.items()}


def number(name):
    return list(PROGRAMS).index(name)


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    return build_program(tmp_path_factory.mktemp("interrupts"), "interrupts", PROGRAMS.values())


@pytest.mark.parametrize("name", ORDERS)
def test_interrupts_come_in_order(elf, name):
    with running(elf, number(name)) as (_, port):
        assert port.read_until(b"$").decode() == f".{ORDERS[name][1]}$"


def test_an_interrupt_leaves_no_trace_in_registers_flags_or_floats(elf):
    with running(elf, number("churn")) as (_, port):
        port.read(1)
        alone, interrupted, ticks = read_words(port, 3)
    assert interrupted == alone
    assert ticks > 100


def test_sleep_passes_time_but_runs_nothing_and_stops_the_cycle_counter(elf):
    bench = Bench()
    with running(elf, number("sleep"), bench=bench) as (board, port):
        port.read(1)
        bench.run(0.99)
        assert port.in_waiting == 0
        bench.run(0.02)
        assert read_words(port, 1)[0] < 100 * 200
        assert board.instructions < 20_000
        assert bench.asleep_seconds == pytest.approx(1.01, abs=0.005)


def test_an_endless_loop_is_interrupted(elf):
    with running(elf, number("spin")) as (_, port):
        assert port.read(2) == b".5"


def test_time_passes_only_for_the_host_so_that_a_run_repeats_exactly(elf):
    def converse():
        bench = Bench()
        with running(elf, number("echo"), bench=bench) as (board, port):
            assert port.read(2) == b".$"
            for _ in range(10):
                port.write(b"HAL")
                assert port.read_until(b"M") == b"IBM"
            bench.run(0.5)
            return bench.seconds, board.instructions

    first = converse()
    assert first == converse()
    assert first[0] == pytest.approx(0.5 + 12e-3 + 10 * 4e-5, abs=1e-4)


def test_time_pauses_after_a_request_that_is_never_answered(elf):
    bench = Bench()
    with running(elf, number("panel"), bench=bench) as (_, port):
        port.read(2)
        port.write(b"?")
        while bench.seconds < 0.5:
            time.sleep(0.01)
        time.sleep(0.1)
        assert bench.seconds == pytest.approx(0.503, abs=0.003)


def test_a_hungry_watchdog_resets_the_chip_and_says_so(elf):
    bench = Bench()
    with running(elf, number("watchdog"), bench=bench) as (_, port):
        port.read(1)
        assert read_words(port, 1) == [1 << 23]
        assert port.read(1) == b"$"
        bench.run(0.3)
        port.write(bytes([number("watchdog")]))
        assert port.read(1) == b"."
        assert read_words(port, 1) == [1 << 26]
        port.read(1)
    (lit, _), (dark, _), (_, lit_at_the_end) = bench.levels("PB0")
    assert lit_at_the_end
    assert dark - lit == pytest.approx(0.2 + 0.05, abs=1e-4)


def test_a_pin_is_read_and_an_led_is_timed_even_across_a_stalled_core(elf):
    bench = Bench()
    bench.drive("PC13", 0.1, 0.05)
    bench.stall_core(0.14, 0.03)
    with running(elf, number("panel"), bench=bench) as (_, port):
        port.read(2)
        bench.run(0.3)
    times, levels = zip(*bench.levels("PB14"), strict=True)
    assert levels == (True, False)
    assert times == pytest.approx((0.1005, 0.17), abs=0.0006)


def test_a_lost_external_clock_raises_the_nmi_or_is_refused(elf):
    def lose(name):
        bench = Bench()
        bench.stop_external_clock(0.05, 1)
        with running(elf, number(name), bench=bench) as (_, port):
            port.read(2)
            bench.run(0.1)
            return port.read(1)

    assert lose("secured") == b"0"
    with pytest.raises(ToolError, match="CSSHSEON clear"):
        lose("unsecured")


def test_an_interrupt_with_no_stack_left_locks_the_core_up(elf):
    with pytest.raises(ToolError, match="locks up"), running(elf, number("no stack")) as (_, port):
        port.read(2)


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_broken_rule_is_refused(elf, cause):
    with pytest.raises(ToolError, match=cause), running(elf, number(cause)) as (_, port):
        port.read(2)
