import numpy as np
import pytest
import soundfile
from scipy import signal


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("OSSICLE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def pair():
    """A 16 kHz microphone and its muffled sensor, with bursts and pauses as speech has."""

    def make(seed=0, seconds=3):
        random = np.random.default_rng(seed)
        bursts = np.repeat(random.permutation(np.arange(seconds * 10) % 2), 1600) + 0.01
        mic = signal.sosfilt(
            signal.butter(8, 3000, fs=16000, output="sos"), random.normal(size=len(bursts)) * bursts
        )
        body = signal.sosfiltfilt(signal.butter(2, 900, fs=16000, output="sos"), mic)
        return np.round(np.stack([mic, body]) * 3000) / 32768

    return make


@pytest.fixture
def save(tmp_path):
    def write(name, samples, rate=16000, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.transpose(samples), rate, **options)
        return path

    return write
