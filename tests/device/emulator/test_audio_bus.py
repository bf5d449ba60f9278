"""SAI and DMA, and the parts on their pins, under a program that plays what it hears."""

import numpy as np
import pytest
from tiny_firmware import build_program, running

from ossicle.device.emulator import AudioSink, AudioSource, Bench
from ossicle.support.errors import ToolError

RATE, DELAY = 16000, 64
SOUND = np.random.default_rng(1).integers(-(1 << 23), 1 << 23, (1600, 2)) / (1 << 23)
BOTH = "for (SAI_Block_TypeDef *block = IN; block <= OUT; block++) block"
DAWDLE = "for (uint32_t began = CYCLES; CYCLES - began < {} * 30000;) {{}}"
UNCACHED = {"settings": "uncache(heard, 10)", "half": "invalidates = cleans = 0"}
WORKING = {
    "plain": {},
    "uncached": UNCACHED,
    "just in time": UNCACHED | {"half": f"invalidates = cleans = 0; {DAWDLE.format(30)}"},
    "late": UNCACHED | {"half": f"invalidates = cleans = 0; {DAWDLE.format(29.8)}", "enable": "OUT->CR2 = 4"},
    "left only": {"settings": f"{BOTH}->SLOTR &= ~(2 << SAI_xSLOTR_SLOTEN_Pos)"},
    "master clock": {"settings": "set_pin(GPIOF, 7, ALTERNATE, 6); OUT->CR1 |= SAI_xCR1_MCKEN"},
    "floating": {"settings": "GPIOD->PUPDR = 0"},
    "fractional": {
        "clocks": "RCC->PLLCKSELR += 7 << RCC_PLLCKSELR_DIVM3_Pos; RCC->PLL3DIVR += 26;"
        "RCC->PLL3FRACR = 7209 << RCC_PLL3FRACR_FRACN3_Pos; RCC->PLLCFGR |= RCC_PLLCFGR_PLL3FRACEN"
    },
    "stops": {
        "running": f"{DAWDLE.format(100.5)}; OUT->CR1 &= ~SAI_xCR1_SAIEN;"
        "AWAIT(!(OUT->CR1 & SAI_xCR1_SAIEN)); OUT->FRCR = 0"
    },
}
REFUSALS = [
    ("clocks", "RCC->PLLCKSELR += 15 << RCC_PLLCKSELR_DIVM3_Pos", "PLL3's input of 1.6 MHz is outside"),
    (
        "clocks",
        "RCC->PLLCKSELR += 15 << RCC_PLLCKSELR_DIVM3_Pos; RCC->PLLCFGR &= ~RCC_PLLCFGR_PLL3RGE",
        "only its medium oscillator",
    ),
    ("clocks", "RCC->PLLCFGR &= ~RCC_PLLCFGR_DIVP3EN", "kernel clock that SAI1SEL chooses is not running"),
    ("settings", "RCC->PLL3DIVR++", "RCC_PLL3DIVR is changed while PLL3 is on"),
    ("settings", "RCC->CR &= ~RCC_CR_PLL3ON; RCC->CR |= RCC_CR_PLL3ON", "before its ready flag has fallen"),
    ("settings", "RCC->APB2RSTR = RCC_APB2RSTR_SAI1RST", "RCC_APB2RSTR holds it in reset"),
    ("settings", "OUT->CR1 -= SAI_xCR1_MCKDIV_0", "runs at 24000 Hz, but its part expects 16000"),
    ("settings", "set_pin(GPIOF, 9, ALTERNATE, 5)", "pin PF9 is not set to alternate function 6"),
    ("running", "set_pin(GPIOD, 6, INPUT, 6)", "pin PD6 is not set"),
    ("settings", "GPIOF->OTYPER = GPIO_OTYPER_OT8", "PF8 is open-drain"),
    ("settings", "IN->CR1 ^= SAI_xCR1_CKSTR", "block A has the wrong clock edge"),
    ("settings", "OUT->FRCR ^= SAI_xFRCR_FSOFF", "block B's FS must be low for half the frame"),
    ("settings", "IN->FRCR ^= SAI_xFRCR_FSPOL", "block A's FS must be low"),
    ("settings", "IN->SLOTR ^= SAI_xSLOTR_SLOTSZ", "data must fit its slots"),
    ("settings", "IN->SLOTR &= ~SAI_xSLOTR_SLOTSZ", "24-bit slots in a frame of 64 bits"),
    ("settings", f"{BOTH}->FRCR += 32 | 16 << SAI_xFRCR_FSALL_Pos", "frame must be 8, 16 ... 256 bits"),
    ("settings", "IN->CR1 &= ~SAI_xCR1_SYNCEN", "no part drives a clock"),
    ("settings", "IN->CR1 |= SAI_xCR1_LSBFIRST", "SAI1A_CR1 is given the bits 0x100"),
    ("settings", "OUT->CR1 |= SAI_xCR1_SAIEN", "nothing in its FIFO"),
    ("enable", "OUT->CR1 |= SAI_xCR1_SAIEN", "must be enabled before its master"),
    (
        "running",
        "OUT->CR1 &= ~SAI_xCR1_SAIEN; OUT->FRCR = 0",
        "before SAI1 block B's SAIEN bit has read as 0",
    ),
    ("settings", "IN_STREAM->M0AR = D1_DTCMRAM_BASE + 0x4000", "is in DTCM, which DMA cannot reach"),
    ("settings", "OUT_STREAM->M0AR = D1_ITCMRAM_BASE", "is in ITCM"),
    ("settings", "IN_STREAM->M0AR = D1_AXISRAM_BASE + 0x7FF00", "not wholly in RAM"),
    ("settings", "IN_STREAM->M0AR = D2_AHBSRAM_BASE + 0x20000", "SRAM2, whose clock is off"),
    ("settings", "IN_STREAM->M0AR += 2", "not aligned to its items"),
    ("settings", "IN_STREAM->CR ^= DMA_SxCR_MSIZE", "MSIZE must equal PSIZE"),
    ("settings", "IN_STREAM->CR ^= DMA_SxCR_MSIZE | DMA_SxCR_PSIZE", "too narrow for SAI1A_DR"),
    ("settings", "OUT_STREAM->CR ^= DMA_SxCR_DIR_0", "goes the wrong way"),
    ("settings", "DMAMUX1_Channel13->CCR = 88", "PAR is not SAI1B_DR"),
    ("settings", "DMAMUX1_Channel13->CCR = 0", "request 0, which nothing here makes"),
    ("running", "IN_STREAM->CR &= ~DMA_SxCR_EN; IN_STREAM->NDTR = 4", "EN bit has read as 0"),
    (
        "enable",
        "OUT_STREAM->CR &= ~DMA_SxCR_EN; AWAIT(!(OUT_STREAM->CR & DMA_SxCR_EN));"
        "OUT_STREAM->CR |= DMA_SxCR_EN",
        "before the flags of its last transfer are cleared",
    ),
    ("half", "invalidates = 0", "in on_half: `ldr.* reads a cached line that DMA has written"),
    ("half", "cleans = 0", "reads a cached buffer at 0x240002.. that was written and not cleaned"),
    ("half", "cleans = 0; SCB_InvalidateDCache_by_Addr(played, 8 * HALF)", "written and not cleaned"),
    ("settings", "heard[5] = 1", "where a dirty cache line would overwrite it"),
]


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    variants = [*WORKING.values(), *({point: code} for point, code, _ in REFUSALS)]
    return build_program(tmp_path_factory.mktemp("audio"), "audio_loop", variants)


def wired(signals=None, **source):
    pins = {"rate": RATE, "clock": "PF8", "frame": "PF9"}
    signals = signals or dict(enumerate(SOUND.T))
    return Bench(AudioSource(signals, **{"data": "PD6", **pins, **source}), AudioSink(data="PF6", **pins))


def play(elf, variant, bench):
    """What came out, moved back by the program's delay."""
    number = variant if isinstance(variant, int) else list(WORKING).index(variant)
    with running(elf, number, bench=bench) as (_, port):
        port.read(1)
        bench.run(0.11)
    return bench.sink.samples[DELAY : DELAY + len(SOUND)]


@pytest.mark.parametrize("variant", ["plain", "uncached", "just in time", "fractional"])
def test_sound_crosses_from_pins_to_pins_unchanged(elf, variant):
    bench = wired()
    assert np.array_equal(play(elf, variant, bench), SOUND)
    assert bench.sink.started == bench.source.started
    assert bench.levels("PB0") == []


def test_words_that_are_written_after_dma_has_fetched_them_are_not_played(elf):
    wrong = (play(elf, "late", wired()) != SOUND).any(axis=1).reshape(-1, DELAY // 2)
    assert wrong[:, :2].all()
    assert not wrong[:, 4:].any()


def test_only_enabled_slots_are_moved(elf):
    heard = play(elf, "left only", wired())
    assert np.array_equal(heard[DELAY:, 0], SOUND[:-DELAY, 0])
    assert not heard[:, 1].any()


def test_a_part_drives_only_its_own_bits_and_the_rest_follow_the_pin(elf):
    short = (SOUND[:, 0] * 32767).astype(np.int16)
    pulled, floating = (play(elf, name, wired({0: short}, bits={0: 16})) for name in ("plain", "floating"))
    assert np.array_equal(pulled, np.stack([short / 32768, 0 * short], 1))
    assert np.array_equal(np.floor(floating[:, 0] * 32768), short)
    assert floating[:, 1].std() > 0.5


def test_a_block_finishes_its_frame_before_it_stops(elf):
    assert np.array_equal(play(elf, "stops", wired()), SOUND[: 101 - DELAY])


@pytest.mark.parametrize(
    ("inject", "lost_slots", "overran"),
    [
        (lambda bench: bench.stop_clock, 2, False),
        (lambda bench: bench.stall_dma, 2, True),
        (lambda bench: lambda *span: bench.unplug(bench.source, *span), 2, False),
        (lambda bench: lambda *span: bench.unplug_slot(0, *span), 1, False),
    ],
    ids=["clock", "DMA", "source", "slot"],
)
def test_a_fault_leaves_a_gap_and_the_sound_keeps_its_time(elf, inject, lost_slots, overran):
    bench = wired()
    inject(bench)(0.03, 0.02)
    heard = play(elf, "plain", bench)
    assert np.array_equal(heard[:350], SOUND[:350])
    assert not heard[500:700, :lost_slots].any()
    assert np.array_equal(heard[500:700, lost_slots:], SOUND[500:700, lost_slots:])
    # The FIFOs hide unequal parts of a stall, which leaves this program's two buffers a little out of step.
    shares = [(heard[900:1500] == SOUND[900 - lag : 1500 - lag]).all(axis=1).mean() for lag in range(5)]
    assert max(shares) > 0.9 if overran else shares[0] == 1
    assert bool(bench.levels("PB0")) == overran


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"data": "PE3"}, "expects SAI1_SD_A on PE3, but it can only be on"),
        ({"format": "tdm"}, "FS must be a high pulse"),
        ({"slots": 4}, "its part has 4 slots of 32"),
        ({"master_clock": "PF7"}, "pin PF7 is not set"),
    ],
)
def test_a_part_that_is_wired_otherwise_is_refused(elf, source, cause):
    with pytest.raises(ToolError, match=cause):
        play(elf, "plain", wired(**source))


def test_a_lopsided_master_clock_is_refused(elf):
    with pytest.raises(ToolError, match="MCKDIV is 3"):
        play(elf, "master clock", wired(master_clock="PF7"))


@pytest.mark.parametrize("index", range(len(REFUSALS)), ids=[cause[:40] for *_, cause in REFUSALS])
def test_a_broken_rule_is_refused(elf, index):
    with pytest.raises(ToolError, match=REFUSALS[index][2]):
        play(elf, len(WORKING) + index, wired())
