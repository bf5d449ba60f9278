"""Each rule of the strict board, against a tiny firmware that breaks it."""

import pytest
from tiny_firmware import build, read_words, reported, running

from ossicle.device.emulator import EmulatedBoard
from ossicle.support.errors import InputError, ToolError

NO_SUPPLY = "#define NO_SUPPLY"
POWERED = "scale1(); scale0()"
ODD = 'register uint32_t odd __asm("r2") = 0x20002002; __asm volatile'


def broken(body, cause, prelude="", **options):
    return pytest.param(body, cause, prelude, options, id=cause[:48])


@pytest.mark.parametrize(
    ("body", "cause", "prelude", "options"),
    [
        broken("AT(0x40001234) = 1", "write of 0x40001234, which is no register"),
        broken("(void)AT(0xE000E020)", "read of 0xe000e020, which is no register"),
        broken("USART_BRR = 64", "USART3_BRR before its clock is on"),
        broken("AT(0x58020C00) = 0", "GPIOD_MODER before its clock is on"),
        broken("scale1(); AT(0x5800042C) = 1", "SYSCFG_PWRCR before its clock is on"),
        broken("AT(0x20000100) = 1; supply()", "RAM is written before the supply", NO_SUPPLY),
        broken("AT(0x5802480C) = 1", "must choose the LDO", NO_SUPPLY),
        broken("scale1()", "before the supply is chosen and ready", NO_SUPPLY),
        broken("scale0()", "only through a settled scale 1"),
        broken("PWR_D3CR = 3 << 14; scale0()", "entered and left only through"),
        broken(POWERED, "revision Y has no voltage scale 0", revision="Y"),
        broken("pll()", "cannot run at 960 MHz on revision Y", revision="Y"),
        broken("pll(); dividers(); switch_clock()", "480 MHz, but voltage scale 3 allows 200"),
        broken("scale1(); pll(); dividers(); switch_clock()", "voltage scale 1 allows 400"),
        broken(f"{POWERED}; pll(); switch_clock()", "AXI and AHB clock is 480 MHz"),
        broken(f"{POWERED}; pll(); AT(0x58024418) = 0x48; switch_clock()", "APB clock is 240 MHz"),
        broken(f"{POWERED}; pll(); dividers(); FLASH_ACR = 3; switch_clock()", "flash needs 4 wait states"),
        broken("boot(); FLASH_ACR = 2", "wait states at 240 MHz, but has 2"),
        broken("boot(); AT(0x5800042C) = 0", "the core clock is 480 MHz"),
        broken("pll_settings(); RCC_CR |= 1 << 24; switch_clock()", "a clock that is not ready"),
        broken("pll(); RCC_PLL1DIVR = 0x0103038F", "changed while PLL1 is on"),
        broken("pll_settings(); AT(0x58024428) = 8 << 4; RCC_CR |= 1 << 24", "input of 8 MHz is outside"),
        broken("AT(0x58024428) = 4 << 4 | 2; RCC_CR |= 1 << 24", "before its source is ready"),
        broken("pins(); usart(120); get()", "gives 533333 baud, but the host sends at 1000000"),
        broken("pins(); usart(8)", "divisor below 16"),
        broken("slow_boot(); USART_BRR = 32", "changed while USART3 is on"),
        broken("usart(64); put(1)", "pin PD8 is not set"),
        broken("usart(64); get()", "pin PD9 is not set"),
        broken('__asm volatile("vadd.f32 s0, s0, s0")', "in test: `vadd.f32 s0, s0, s0` .* before CPACR"),
        broken(f'{ODD}("ldrd r0, r1, [r2]" :: "r"(odd))', "`ldrd .* not a multiple of 4"),
        broken(f'{ODD}("ldm r2, {{r0, r1}}" :: "r"(odd))', "`ldm.* not a multiple of 4"),
        broken(
            f'{ODD}("b 1f; nop; 1: adds r2, #4; strd r0, r1, [r2]" :: "r"(odd))', "`strd .* not a multiple"
        ),
        broken(f'fpu(); {ODD}("isb; vldr s0, [r2]" :: "r"(odd))', "`vldr .* not a multiple of 4"),
        broken("AT(0x30000000) = 1", "D2 SRAM without its clock"),
        broken("AT(0x24000000) = 1", "revision Y's AXI SRAM", revision="Y"),
        broken("__builtin_trap()", "USART3_ISR before its clock"),
        broken('__asm volatile("mov sp, %0; push {r0}" :: "r"(0x20000000))', "the core locks up"),
    ],
)
def test_a_broken_rule_stops_the_board_with_its_cause(tmp_path, body, cause, prelude, options):
    elf = build(tmp_path, body, prelude)
    with pytest.raises(ToolError, match=cause), running(elf, **options) as (_, port):
        port.read(1)


@pytest.mark.parametrize(("revision", "code"), [("V", 0x2003), ("Y", 0x1003)])
def test_the_revision_can_be_read(tmp_path, revision, code):
    elf = build(tmp_path, "slow_boot(); get(); report(AT(0x5C001000))")
    with running(elf, revision=revision) as (_, port):
        (identity,) = read_words(port, 1)
    assert (identity >> 16, identity & 0xFFF) == (code, 0x450)


@pytest.mark.parametrize(("fitted", "bypass", "starts"), [(True, 1, 1), (False, 1, 0), (True, 0, 0)])
def test_the_external_clock_starts_only_when_fitted_and_bypassed(tmp_path, fitted, bypass, starts):
    body = f"""RCC_CR |= {bypass} << 18; RCC_CR |= 1 << 16;
        for (int turn = 0; turn < 100; turn++) (void)RCC_CR;
        report(RCC_CR >> 17 & 1)"""
    assert reported(tmp_path, body, 1, external_clock=fitted) == [starts]


@pytest.mark.parametrize(
    ("instruction", "status", "address"),
    [("ldr r0, [%1]", 0x8200, 0x70000000), ("str r0, [%1]", 0x8200, 0x70000000), ("udf #0", 1 << 16, 0)],
)
def test_a_fault_reaches_the_handler_with_its_place(tmp_path, instruction, status, address):
    body = f"""extern char culprit[]; uint32_t spare; report((uint32_t)culprit);
        __asm volatile("nop; nop; culprit: {instruction}" : "=r"(spare) : "r"(0x70000000) : "r0")"""
    culprit, *described = reported(tmp_path, body, 4)
    assert described == [culprit, status, address]


def test_the_cycle_counter_stands_still_while_locked(tmp_path):
    body = """slow_boot(); get(); AT(0xE000EDFC) |= 1 << 24; AT(0xE0001000) |= 1; report(CYCLES);
        counter(); report(0); report(CYCLES != 0)"""
    with running(build(tmp_path, body)) as (_, port):
        assert read_words(port, 3) == [0, 0, 1]


@pytest.mark.parametrize("by_button", [True, False])
def test_a_reset_clears_registers_and_keeps_ram(tmp_path, by_button):
    body = f"""uint32_t clock = RCC_CFGR; boot();
        if (AT(0x20004000) != 77) {{
            get(); AT(0x20004000) = 77; report(1); AWAIT(USART_ISR & 1 << 6); get();
            if (!{int(by_button)}) AT(0xE000ED0C) = 0x05FA0004;
            report(2);
        }} else report(clock + 5)"""
    with running(build(tmp_path, body)) as (board, port):
        assert read_words(port, 1) == [1]
        port.write(b"!")
        if by_button:
            assert read_words(port, 1) == [2]
            board.reset()
        assert read_words(port, 1) == [5]


def test_a_file_that_is_no_firmware_is_refused(tmp_path):
    (tmp_path / "notes.elf").write_text("notes")
    with pytest.raises(InputError, match="not an ELF file"):
        EmulatedBoard(tmp_path / "notes.elf")
