"""The library's rate conversion and drift tracking, against tones whose every value is known."""

import ctypes

import numpy as np
import pytest
from signals import rms

from ossicle.compiler.host import build_shared_library
from ossicle.support.paths import FIRMWARE

PROGRAM = """
#include "ossicle_drift.h"

void convert(unsigned factor, int up, float *low, float *high, unsigned count) {
    ossicle_converter converter;
    ossicle_converter_init(&converter, factor);
    for (unsigned index = 0; index < count; index++, high += factor) {
        if (up) {
            ossicle_upsample(&converter, low[index], high);
        } else {
            low[index] = ossicle_downsample(&converter, high);
        }
    }
}

float track(unsigned rate, unsigned hop, unsigned hops, const float *samples, const int *counts, float *out,
            bool *locked) {
    static ossicle_drift drift;
    ossicle_drift_init(&drift, 8000, rate, hop);
    for (unsigned index = 0; index < hops; index++) {
        for (int left = counts[index]; left > 0; left--) {
            ossicle_drift_push(&drift, *samples++);
        }
        locked[index] = ossicle_drift_pull(&drift, out + index * hop);
    }
    return ossicle_drift_hz(&drift);
}
"""
DELAY = 12 / 8000


@pytest.fixture(scope="module")
def library():
    names = ("ossicle_rate.h", "ossicle_drift.h")
    built = build_shared_library(
        {name: (FIRMWARE / "signal" / name).read_text() for name in names} | {"a.c": PROGRAM}
    )
    built.track.restype = ctypes.c_float
    return built


def tone(frequency, times):
    return np.sin(2 * np.pi * frequency * times).astype(np.float32)


def vowel(times):
    return sum(tone(140 * order, times) / order**1.5 for order in range(1, 15))


def decibels(error, signal):
    return 20 * np.log10(rms(error) / rms(signal))


@pytest.mark.parametrize("factor", [2, 3, 6])
@pytest.mark.parametrize("cycles_a_sample", [0.01, 0.23, 0.4])
def test_a_tone_is_converted_with_the_stated_delay(library, factor, cycles_a_sample):
    slow, fast = np.arange(400), np.arange(400 * factor) / factor
    low, high = np.empty(400, np.float32), np.empty(400 * factor, np.float32)
    library.convert(factor, 1, tone(cycles_a_sample, slow).ctypes, high.ctypes, 400)
    library.convert(factor, 0, low.ctypes, tone(cycles_a_sample, fast).ctypes, 400)
    assert decibels((high - tone(cycles_a_sample, fast - 10))[200:], high) < -50
    assert decibels((low - tone(cycles_a_sample, slow - 9))[50:], low) < -50


@pytest.mark.parametrize(("factor", "cycles_a_sample"), [(2, 0.6), (2, 0.95), (3, 0.62), (6, 2.7)])
def test_what_would_alias_is_removed(library, factor, cycles_a_sample):
    high, low = tone(cycles_a_sample, np.arange(400 * factor) / factor), np.empty(400, np.float32)
    library.convert(factor, 0, low.ctypes, high.ctypes, 400)
    assert decibels(low[50:], high) < -55


def track(library, sound, error, rate, hop, seconds, lost=slice(0)):
    """Gives the output, its times, which pulls were locked, and the measured rate."""
    hops, real_hz = int(seconds * rate / hop), 8000 * (1 + error)
    sampled_at = (np.arange(int(seconds * real_hz)) + 0.3) / real_hz
    sampled_at = np.delete(sampled_at, lost)
    counts = np.diff(np.searchsorted(sampled_at, np.arange(hops + 1) * hop / rate)).astype(np.int32)
    out, locked = np.empty(hops * hop, np.float32), np.empty(hops, bool)
    samples = sound(sampled_at)
    hz = library.track(rate, hop, hops, samples.ctypes, counts.ctypes, out.ctypes, locked.ctypes)
    return out, np.arange(len(out)) / rate, locked, hz


# The TAPS wearable's firmware notes that its sensor gives 7.4 kHz for 8.
@pytest.mark.parametrize("error", [0.02, -0.02, -0.075, 0.099, -0.099, 0.0123, 1e-4, 0])
@pytest.mark.parametrize(("rate", "hop"), [(8000, 128), (16000, 120), (16000, 400)])
def test_a_sensor_keeps_its_pitch_and_its_delay(library, error, rate, hop):
    out, times, locked, hz = track(library, vowel, error, rate, hop, seconds=8)
    assert locked[3:].all()
    assert hz == pytest.approx(8000 * (1 + error), abs=1)
    # Counts cannot show the phase of a clock that never gains a sample, so that may be half a sample out.
    late = slice(-rate // 2, None)
    shifts = np.linspace(-0.55, 0.55, 45) / 8000
    assert min(decibels(out[late] - vowel(times[late] - DELAY + shift), out) for shift in shifts) < -25


def test_ten_minutes_do_not_wear_the_arithmetic_down(library):
    out, times, locked, _ = track(library, lambda times: tone(300, times), 0.0203, 8000, 128, seconds=600)
    assert locked[3:].all()
    assert decibels(out[-8000:] - tone(300, times[-8000:] - DELAY), out) < -33  # a tenth of a sample


def test_gravity_makes_no_sound(library):
    out, *_ = track(library, lambda times: np.full(len(times), 8192, np.float32), 0.02, 16000, 120, seconds=1)
    assert np.ptp(out[1000:]) < 0.02


@pytest.mark.parametrize("count", [5, 60, 4000])
def test_lost_samples_are_admitted_and_make_no_burst(library, count):
    out, _, locked, _ = track(library, vowel, 0.02, 16000, 120, seconds=3, lost=slice(8000, 8000 + count))
    assert not locked[10:].all()
    assert locked[-100:].all()
    assert np.abs(out).max() < 1.2 * np.abs(vowel(np.arange(8000) / 8000)).max()
