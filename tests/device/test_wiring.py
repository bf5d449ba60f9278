"""Wirings as users write them, and what cannot run on one."""

import re

import pytest

from ossicle.audio.hearing import Hears
from ossicle.compiler.target import Target, load_core
from ossicle.device.live_layout import LiveLayout, live_board
from ossicle.device.wiring import load_wiring, wiring_names
from ossicle.support.errors import InputError
from ossicle.support.paths import FIRMWARE

I2S, TDM = 'format = "i2s"\n', 'format = "tdm"\n'


@pytest.fixture
def written(tmp_path):
    def load(text):
        (tmp_path / "mine.toml").write_text(f"version = 1\n{text}")
        return load_wiring(tmp_path / "mine.toml")

    return load


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (I2S + "slots = 4", "I2S has 2 slots"),
        (TDM + "slots = 6", "32, 64, 128 or 256 bits"),
        (I2S + "mic.slot = 2", "slots are 0 to 1"),
        (I2S + "mic.slot = 0\nbody.slot = 0", "same slot"),
        (I2S + "slot_bits = 16\nmic = { slot = 0, bits = 24 }", "a slot has 16 bits"),
        (I2S + "rate = 44100", "rate: Input should be 8000, 16000"),
        (I2S + "output_gain_db = 6", "output_gain_db"),
        (I2S + "mic = { slot = 0, gain_db = nan }", "mic.gain_db"),
        (I2S + "mic = { slot = 0, gain = 6 }", "mic.gain"),
        (I2S + 'body.sensor = "lis2dw12"', "iim-42652"),
        (I2S + 'body = { sensor = "iim-42652", range_g = 3 }', "range_g"),
        ("slots = 2", "format"),
    ],
)
def test_a_mistake_is_named(written, text, cause):
    with pytest.raises(InputError, match=cause):
        written(text)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="taps"):
        load_wiring("tap")


@pytest.mark.parametrize(
    ("name", "rate", "hop", "cause"),
    [
        ("i2s", 44100, 441, "cannot be clocked"),
        ("taps", 48000, 480, "needs rate = 48000"),
        ("taps", 16000, 512, "hops of 2 to 25 ms"),
        ("i2s", 16000, 16, "hops of 2 to 50 ms"),
    ],
)
def test_a_stream_that_the_wiring_cannot_carry_is_refused(name, rate, hop, cause):
    with pytest.raises(InputError, match=cause):
        LiveLayout(load_wiring(name), rate, hop, Hears.BOTH)


def test_only_what_is_heard_must_be_wired(written):
    wiring = written(I2S + "mic.slot = 1")
    assert LiveLayout(wiring, 12000, 120, Hears.MIC).bus_rate == 24000
    with pytest.raises(InputError, match=r"no \[body\]"):
        LiveLayout(wiring, 16000, 120, Hears.BOTH)


def test_a_bare_core_has_no_pins():
    with pytest.raises(InputError, match="no board"):
        live_board(Target.bare(load_core("cortex-m33")))


@pytest.mark.parametrize("name", wiring_names())
def test_the_docs_give_each_wiring_its_pins(board, name):
    page = (FIRMWARE.parent / "docs" / "live.md").read_text()
    section = page.split(f"### `{name}`")[1].split("\n#")[0]
    assert re.findall(r"^\| (.+) \| (P[A-K]\d+) \|$", section, re.MULTILINE) == load_wiring(name).pins(board)
