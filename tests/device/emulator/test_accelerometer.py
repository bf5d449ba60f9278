"""SPI and the IIM-42652, under a program that passes its FIFO on to the host."""

import io
import struct

import numpy as np
import pytest
from tiny_firmware import build_program, running

from ossicle.device.emulator import Accelerometer, Bench
from ossicle.support.errors import ToolError

TONE_HZ, COUNTS_A_G, SENSOR_HZ = 130, 8192, 2000
TIME = np.arange(16000) / 16000
PACKET = np.dtype([("header", "u1"), ("axes", ">i2", 3), ("temperature", "i1")])
WORKING = {
    "plain": {},
    "little-endian": {"settings": "set(0x4C, 0x20)"},
    "overflowing": {"read": "pause(150)"},
    "stopping when full": {"settings": "set(0x16, 0x80)", "read": "pause(150)"},
    "suspending": {
        "settings": "open_frame(4); SPI1->TXDR = 0xF5; SPI1->CR1 |= SPI_CR1_CSUSP;"
        "AWAIT(!(SPI1->CR1 & SPI_CR1_CSTART)); report(4); report(SPI1->SR); rest()"
    },
    "impatient": {"on": "pause(5); report(80); read_fifo(80); rest()"},
}
REFUSALS = [
    ("bus", "RCC->D2CCIP1R = 0", "kernel clock that SPI123SEL chooses is not running"),
    (
        "bus",
        "SPI1->CFG1 &= ~SPI_CFG1_MBR; GPIOB->OSPEEDR = GPIOD->OSPEEDR = ~0",
        "clocked at 32 MHz, above its 24",
    ),
    (
        "bus",
        "SPI1->CFG1 ^= SPI_CFG1_MBR_0 | SPI_CFG1_MBR_1",
        "PB3 is at its lowest speed, too slow for 16 MHz",
    ),
    ("bus", "SPI1->CFG2 |= SPI_CFG2_CPHA", "mode 0 or 3, not 1"),
    ("bus", "SPI1->CR1 = 0", "mode fault"),
    ("bus", "SPI1->CFG2 &= ~SPI_CFG2_AFCNTR", "neither AFCNTR nor a pull"),
    ("bus", "SPI1->CR1 |= SPI_CR1_CSTART", "CSTART is set before SPE"),
    ("bus", "set_pin(GPIOB, 4, ALTERNATE, 6)", "pin PB4 is not set to alternate function 5"),
    ("bus", "set_pin(GPIOA, 4, INPUT, 0)", "select line PA4 is not an output"),
    ("byte", "SPI1->CR2 = 9", "SPI1_CR2 is changed while SPI1 is on"),
    ("byte", "SPI1->TXDR = 0", "4 bytes are written to SPI1_TXDR"),
    ("byte", "SPI1->RXDR", "4 bytes are read from SPI1_RXDR, which holds 0"),
    ("end", "SPI1->CR1 |= SPI_CR1_CSTART", "before the last transfer's EOT or SUSP is cleared"),
    (
        "settings",
        "open_frame(4); SPI1->TXDR = 0xB0; AWAIT(SPI1->SR & SPI_SR_EOT); SPI1->CR1 = SPI_CR1_SSI",
        "within half a clock of EOT",
    ),
    ("byte", "SPI1->CR1 &= ~SPI_CR1_SPE", "without CSUSP"),
    ("bus", "SPI1->CFG1 &= ~SPI_CFG1_CRCSIZE", "CRCSIZE is reserved"),
    ("reset", "exchange(0xAD, 2)", "left alone for 1 ms after a reset"),
    ("on", "set(0x4B, 2)", "left alone for 200 us"),
    ("read", "set(0x14, 3)", "INT_CONFIG is changed while its accelerometer is on"),
    ("settings", "set(0x50, 0x85)", "0x85 in the IIM-42652's ACCEL_CONFIG0 is reserved"),
    ("settings", "set(0x4C, 0x32)", "switches its SPI off"),
    ("settings", "set(0x76, 2)", "no register 0x4e in bank 2"),
    ("settings", "set(0x50, 0x0C)", "only the low-noise mode, and that mode's rates"),
]


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    variants = [*WORKING.values(), *({point: code} for point, code, _ in REFUSALS)]
    return build_program(tmp_path_factory.mktemp("sensor"), "sensor_reader", variants)


def wired(clock_error=0.0):
    signals = {"y": 2 * np.sin(2 * np.pi * TONE_HZ * TIME), "z": 6 * TIME}
    pins = {"clock": "PB3", "data_out": "PB4", "data_in": "PD7", "select": "PA4"}
    return Bench(sensor=Accelerometer(signals, rate=16000, clock_error=clock_error, **pins))


def read(elf, variant, bench, seconds=0.1):
    """The sensor's identity, and each read of its FIFO; None for one whose count was all ones."""
    number = variant if isinstance(variant, int) else list(WORKING).index(variant)
    with running(elf, number, bench=bench) as (_, port):
        port.read(1)
        bench.run(seconds)
        port.timeout = 0.1
        sent = io.BytesIO(port.read(1 << 16))
    identity, reads = sent.read(1)[0], []
    while len(header := sent.read(4)) == 4:
        (count,) = struct.unpack("<I", header)
        reads.append(sent.read(count) if count != 0xFFFF else None)
    return identity, reads


def axes(data, packet=PACKET):
    packets = np.frombuffer(data, packet, len(data) // packet.itemsize)
    assert (packets["header"] == 0x40).all()
    return packets["axes"] / COUNTS_A_G


@pytest.mark.parametrize(("variant", "error"), [("plain", 0), ("plain", 0.02), ("little-endian", -0.02)])
def test_it_samples_the_signal_by_its_own_clock(elf, variant, error):
    identity, reads = read(elf, variant, wired(error))
    x, y, z = axes(b"".join(reads), PACKET if variant == "plain" else PACKET.newbyteorder("<")).T
    hz = SENSOR_HZ * (1 + error)
    times = (round(z[0] / 6 * hz) + np.arange(len(z))) / hz
    assert identity == 0x6F
    assert len(z) > 100
    assert not x.any()
    assert z == pytest.approx(6 * times, abs=2e-4)
    assert y == pytest.approx(2 * np.sin(2 * np.pi * TONE_HZ * times), abs=1e-3)


def test_a_full_fifo_drops_the_oldest_or_the_newest(elf):
    streamed, stopped = (
        axes(read(elf, variant, wired(), 0.25)[1][0])[:, 2] / 6
        for variant in ("overflowing", "stopping when full")
    )
    assert len(streamed) == len(stopped) == 2048 // 8
    assert streamed[0] - stopped[0] == pytest.approx(0.161 - 256 / SENSOR_HZ, abs=1e-3)


def test_a_suspended_transfer_ends_with_the_byte_in_hand(elf):
    (status,) = struct.unpack("<I", read(elf, "suspending", wired())[1][0])
    suspended, ended, bytes_received = status >> 11 & 1, status >> 3 & 1, status >> 13 & 7
    assert (suspended, ended, bytes_received) == (1, 0, 1)


def test_its_first_samples_are_noise(elf):
    assert axes(read(elf, "impatient", wired())[1][0])[:, 0].std() > 1


def test_unplugged_it_reads_as_the_pull_and_comes_back_reset(elf):
    bench = wired()
    bench.unplug(bench.sensor, 0.062, 0.02)
    _, reads = read(elf, "plain", bench, 0.15)
    assert len(reads[0]) == 20 * 8
    assert None in reads
    assert reads[-3:] == [b""] * 3


@pytest.mark.parametrize("index", range(len(REFUSALS)), ids=[cause[:40] for *_, cause in REFUSALS])
def test_a_broken_rule_is_refused(elf, index):
    with pytest.raises(ToolError, match=REFUSALS[index][2]):
        read(elf, len(WORKING) + index, wired())
