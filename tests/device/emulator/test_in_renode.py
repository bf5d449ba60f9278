"""Renode's NVIC, SysTick, USART, GPIO, watchdog and SPI as a second opinion on ours.

It has no SAI and no IIM-42652, and its DMA has no circular mode, so no audio can run there.
"""

import json

import numpy as np
import pytest
import serial
from test_interrupts import ORDERS, PROGRAMS, number
from tiny_firmware import build_program, read_words, running

from ossicle.audio.hearing import Hears
from ossicle.device import renode
from ossicle.device.emulator import EmulatedBoard
from ossicle.device.live_bench import WiredBench
from ossicle.device.live_layout import LiveLayout
from ossicle.device.live_link import LiveLink
from ossicle.device.wiring import load_wiring

pytestmark = pytest.mark.skipif(not renode.find(), reason="scripts/setup_renode.sh installs Renode")

HOP, HOPS, READ_FIFO = 64, 12, 0xB0
SAI1_B_STATUS, CAPTURE_CONTROL, PLAY_COUNT, SET_PENDING = 0x40015838, 0x40020010, 0x4002002C, 0xE000E200
ADDITIONS = [
    "sai1: Memory.ArrayMemory @ sysbus 0x40015800 { size: 0x400 }",
    "spi1: SPI.STM32H7_SPI @ sysbus 0x40013000 { DMARecieve -> dmamux1@37 }",
]
SCRIPT = [
    *(f'machine LoadPlatformDescriptionFromString "{entry}"' for entry in ADDITIONS),
    'macro reset "cpu VectorTableOffset 0x08000000; nvic Frequency 480000000"',
]
# In Renode's own Python.
PARROT = """
from Antmicro.Renode.Core.Structure import NullRegistrationPoint
from Antmicro.Renode.Peripherals.SPI import ISPIPeripheral
sent = []
class Parrot(ISPIPeripheral):
    def Transmit(self, byte):
        sent.append(int(byte))
        return answers.pop(0)
    def FinishTransmission(self): pass
    def Reset(self): pass
monitor.Machine["sysbus.spi1"].Register(Parrot(), NullRegistrationPoint.Instance)
"""


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    return build_program(tmp_path_factory.mktemp("interrupts"), "interrupts", PROGRAMS.values())


@pytest.fixture(scope="module")
def machine(board, elf):
    with renode.running(board, elf, SCRIPT) as machine:
        yield machine


def run(machine, seconds):
    machine.ask(f'emulation RunFor "{seconds}"')


def restart(machine, elf):
    for command in ("pause", f"sysbus LoadELF @{elf}", "machine Reset", "runMacro $reset"):
        machine.ask(command)
    run(machine, 0.002)


def is_lit(machine, led):
    return machine.ask(f"{led} State").endswith("True")


def word(machine, address):
    return int(machine.ask(f"sysbus ReadDoubleWord {address}").split()[-1], 16)


@pytest.fixture
def start(machine, elf):
    with serial.Serial(machine.port, timeout=20) as port:

        def start(name):
            restart(machine, elf)
            port.reset_input_buffer()
            machine.ask(f"usart3 WriteChar {number(name)}")
            run(machine, 0.01)
            assert port.read(1) == b"."
            return port

        yield start


@pytest.mark.parametrize("name", ORDERS)
def test_interrupts_come_in_the_same_order(start, name):
    assert start(name).read_until(b"$").decode() == f"{ORDERS[name][1]}$"


def test_interrupted_arithmetic_gives_the_same_result(start, elf):
    _, theirs, ticks = read_words(start("churn"), 3)
    with running(elf, number("churn")) as (_, port):
        port.read(1)
        assert read_words(port, 2)[1] == theirs
    assert ticks > 10


def test_the_watchdog_resets_the_chip_once_it_is_not_fed(start, machine):
    start("watchdog")
    run(machine, 0.2)
    assert is_lit(machine, "gpioPortB.GreenLED")
    run(machine, 0.06)
    assert not is_lit(machine, "gpioPortB.GreenLED")


@pytest.fixture(scope="module")
def live(board, tmp_path_factory):
    layout = LiveLayout(load_wiring("taps"), 16000, HOP, Hears.BOTH)
    return layout, layout.build(board, tmp_path_factory.mktemp("live")).elf


def test_live_firmware_with_no_audio_clock_says_so_and_minds_its_button(machine, live):
    restart(machine, live[1])
    run(machine, 0.15)
    machine.ask("gpioPortC.UserButton1 Press")
    run(machine, 0.05)
    assert is_lit(machine, "gpioPortE.YellowLED")
    machine.ask("start")
    with machine.link() as link:
        status = LiveLink(link).status()
    assert (status.running, status.clock_stops, status.button_presses, status.fault) == (False, 1, 1, None)
    assert status.seconds >= 0.19


def conversation(board, layout, elf):
    """All that the firmware sends our accelerometer in its first hops, and all that it hears back."""
    wired = WiredBench(board, layout, [np.zeros(1, np.float32)] * 2)
    sent, heard, exchange = bytearray(), bytearray(), wired.sensor.exchange

    def overheard(data, now):
        answer = exchange(data, now)
        sent.extend(data)
        heard.extend(answer)
        return answer

    wired.sensor.exchange = overheard
    with EmulatedBoard(elf, bench=wired.bench):
        wired.run_to((HOPS + 0.5 - layout.settle_hops) * HOP / layout.rate)
    return list(sent), list(heard)


def test_live_firmware_holds_the_same_conversation_over_spi(board, machine, live, tmp_path):
    """Renode's SPI and DMA carry our sensor's answers. The test stands in for the end of each hop."""
    sent, heard = conversation(board, *live)
    restart(machine, live[1])
    machine.ask(f"sysbus WriteDoubleWord {SAI1_B_STATUS} 0x10000")
    (tmp_path / "parrot.py").write_text(f"answers = {heard}{PARROT}")
    machine.ask(f"include @{tmp_path / 'parrot.py'}")
    while not word(machine, CAPTURE_CONTROL) & 1:
        run(machine, 0.005)
    ring_words = 2 * HOP * 32
    for hop in range(1, HOPS + 1):
        machine.ask(f"sysbus WriteDoubleWord {PLAY_COUNT} {ring_words - 2 * HOP * hop}")
        machine.ask(f"sysbus WriteDoubleWord {SET_PENDING} {1 << 11}")
        run(machine, 0.002)
    ours, theirs = np.array(sent), np.array(json.loads(machine.ask('python "print(sent)"').splitlines()[-1]))
    # The sensor ignores what follows this command. Our DMA repeats it, and Renode's does not.
    padding = (ours == READ_FIFO) & (np.roll(ours, 1) == READ_FIFO)
    assert len(theirs) == len(ours)
    assert np.array_equal(theirs[~padding], ours[~padding])
    assert padding.sum() > 3 * 8 * HOP // 2
