"""Nothing that a network gives, or that gets into the state, can make the output loud."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from signals import (
    FRONT_ENDS,
    TABLES,
    at_level,
    chewing,
    clicks,
    hiss,
    hum,
    pcm,
    recent_peaks,
    recording,
    rms,
)

from ossicle.audio.recording import DEMO
from ossicle.formats.library.host_front_end import HostFrontEnd
from ossicle.models.frontends.fitting import plain_front_end
from ossicle.models.store import shipped_names
from ossicle.workflows.engines import open_engine

SOAK_MINUTES = 2.5  # of each of four sounds
GUARDED = FRONT_ENDS | {name: plain_front_end(TABLES[name]) for name in ("spectrum", "25 ms", "waveform")}
HOSTILE = {
    "highest": lambda random, shape: np.full(shape, 1e9),
    "random": lambda random, shape: random.normal(0, 10, shape),
    "bursts": lambda random, shape: np.where(random.random((shape[0], 1, 1)) < 0.2, 99, -99) * np.ones(shape),
    "whistle": lambda random, shape: (
        np.where(random.random((1, *shape[1:])) < 0.02, 99, -99) * np.ones(shape)
    ),
    "not a number": lambda random, shape: random.choice([np.nan, np.inf, -np.inf, 5], shape),
}
built = functools.cache(lambda name: HostFrontEnd(GUARDED[name]))


def played(name, body, mic, hostile, seed):
    """The output stream, and the inputs as the guard may count them."""
    front_end, in_c = GUARDED[name], built(name)
    in_c.reset()
    shape = (len(body) // front_end.hop, *front_end.output.shape)
    out = in_c.synthesise(HOSTILE[hostile](np.random.default_rng(seed), shape), body, mic)
    heard = front_end.hears.pick(body * 10 ** (front_end.sensor_gain_db / 20), mic)
    # A hop is played once all of it has been heard.
    late = front_end.lookahead_hops * front_end.hop
    return out.astype(float), [np.pad(signal, (late, 0))[: len(body)] for signal in heard]


@pytest.mark.parametrize("name", GUARDED)
@given(
    hostile=st.sampled_from(list(HOSTILE)),
    sound=st.sampled_from([hiss, hum, clicks, chewing]),
    levels=st.tuples(st.floats(-95, -20), st.floats(-95, -20)),
    seed=st.integers(0, 99),
)
def test_no_peak_is_6_db_over_the_inputs(name, hostile, sound, levels, seed):
    rate, hop = GUARDED[name].rate, GUARDED[name].hop
    body, mic = (
        np.concatenate([speech - np.int16(speech.mean()), pcm(at_level(sound(80 * hop, rate, seed), level))])
        for speech, level in zip(recording(rate, hop, 30, seed), levels, strict=True)
    )
    out, heard = played(name, body, mic, hostile, seed)
    limits = 2 * recent_peaks(heard, rate)[hop - 1 :: hop]
    assert (np.abs(out).reshape(-1, hop).max(1) <= limits).all()


@pytest.mark.parametrize("name", GUARDED)
@given(
    hostile=st.sampled_from(list(HOSTILE)),
    sound=st.sampled_from([hiss, hum]),
    level=st.floats(-90, -30),
    offset=st.sampled_from([0, 9000]),
    seed=st.integers(0, 99),
)
def test_a_noise_floor_rises_by_6_db_at_most(name, hostile, sound, level, offset, seed):
    front_end = GUARDED[name]
    rate, hop = front_end.rate, front_end.hop
    hops = front_end.framing.hops_in(1.5)
    floor = pcm(at_level(sound(hops * hop, rate, seed), level))
    body, mic = (np.concatenate([speech, floor]) for speech in recording(rate, hop, 30, seed))
    out, _ = played(name, body + np.int16(offset), mic, hostile, seed)
    assert rms(out[-rate:]) <= 2 * 10 ** (front_end.sensor_gain_db / 20) * rms(floor)


@pytest.mark.parametrize("name", ["cues", "cross, short synthesis", "mel, look-ahead", "spectrum"])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_anywhere_in_the_state_is_not_heard_and_does_not_stay(name, poison):
    front_end, in_c = GUARDED[name], built(name)
    hop, hops = front_end.hop, 12 + front_end.lookahead_hops
    body, mic = (signal - np.int16(signal.mean()) for signal in recording(front_end.rate, hop, 20 + 2 * hops))
    outputs = np.full((hops, *front_end.output.shape), 0.5, np.float32)
    loudest = 2 * max(np.abs(body).max(), np.abs(mic).max())
    in_c.reset()
    for start in (0, hops):
        in_c.synthesise(outputs, body[start * hop :][: hops * hop], mic[start * hop :][: hops * hop])
    state = np.frombuffer(in_c.synthesising.state, np.float32)
    healthy, poisoned = state.copy(), np.float32(poison).view(np.uint32)
    # Counters are too small to pass as floats. The last words hold the guard and the monitor.
    floats = np.flatnonzero(np.isfinite(healthy) & (np.abs(healthy) > 1e-30))
    assert len(floats) > 500
    for index in {*floats[::7], *floats[-80:]}:
        state[:] = healthy
        state[index] = poison
        out = in_c.synthesise(outputs, body[-hops * hop :], mic[-hops * hop :])
        assert np.abs(out.astype(int)).max() <= loudest
        assert out[-hop:].any()
        assert state.view(np.uint32)[index] != poisoned


@pytest.mark.parametrize("model", shipped_names())
def test_a_shipped_model_stays_quiet_for_ten_minutes(model):
    with open_engine(model) as engine:
        rate, speech = engine.rate, DEMO.read(engine.rate, engine.hears)
        for sound, level in ((hiss, -60), (hum, -50), (clicks, -50), (chewing, -35)):
            noises = [at_level(sound(int(SOAK_MINUTES * 60 * rate), rate, seed), level) for seed in (0, 5)]
            heard = [pcm(np.concatenate(parts)) / 32768 for parts in zip(speech, noises, strict=False)]
            out = engine.enhance(*heard)
            # Aligned output comes a frame before the input that made it.
            limits = 2 * recent_peaks(heard, rate)
            ahead = rate // 10
            assert (np.abs(out[:-ahead]) <= np.maximum(limits[ahead:], limits[:-ahead])).all(), sound.__name__
            seconds = out[len(speech[0]) + rate :][: 120 * rate].reshape(-1, 2 * rate)
            if sound in (hiss, hum):
                assert max(map(rms, seconds)) < 2 * 10 ** (level / 20), sound.__name__
