import numpy as np
import pytest

from ossicle.audio.rates import RateConverter


def converted(rate, target, hertz):
    converter = RateConverter(rate, target, 1)
    tone = np.sin(2 * np.pi * hertz * np.arange(rate // 4) / rate).astype(np.float32)
    cuts = np.sort(np.random.default_rng(rate).integers(0, len(tone), 200))
    heard = np.hstack([converter(block[None]) for block in np.split(tone, cuts)])[0]
    assert len(heard) == -(-len(tone) * target // rate)
    settled = target // 100
    return heard[settled:], np.arange(settled, len(heard)) / target - converter.delay_seconds


@pytest.mark.parametrize("card", [8000, 11025, 16000, 44100, 48000, 96000])
@pytest.mark.parametrize("model", [8000, 16000])
def test_a_tone_is_only_delayed_however_it_is_cut(card, model):
    for rate, target in ((card, model), (model, card)):
        for hertz in (100, 0.38 * min(card, model)):
            heard, seconds = converted(rate, target, hertz)
            assert np.abs(heard - np.sin(2 * np.pi * hertz * seconds)).max() < 1e-3


@pytest.mark.parametrize("hertz", [8600, 12000, 20000])
def test_what_the_lower_rate_cannot_hold_does_not_fold_back(hertz):
    assert np.abs(converted(44100, 16000, hertz)[0]).max() < 1e-3
