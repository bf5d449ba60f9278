import numpy as np
import pytest
import scipy.signal
import soundfile

RATE = 16000
SENSOR = scipy.signal.butter(2, 600, fs=RATE, output="sos")


def babble(seed, seconds=2.5):
    """Syllables of a buzz through moving resonances, with pauses."""
    generator = np.random.default_rng(seed)
    syllables = []
    while sum(map(len, syllables)) < seconds * RATE:
        samples = int(generator.uniform(0.15, 0.3) * RATE)
        phase = np.cumsum(np.linspace(*generator.uniform(100, 220, 2), samples)) / RATE
        buzz = scipy.signal.sawtooth(2 * np.pi * phase) + 0.05 * generator.normal(size=samples)
        formant = scipy.signal.lfilter(*scipy.signal.iirpeak(generator.uniform(500, 2500), 4, RATE), buzz)
        syllables += [(buzz + 4 * formant) * np.hanning(samples), np.zeros(generator.integers(0, 2500))]
    return 0.02 * np.concatenate(syllables)


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """Three wearers with two pairs each, and three readers with transcripts."""
    folder = tmp_path_factory.mktemp("recordings")
    for seed in range(6):
        stem, clean = folder / "pairs" / f"p{seed // 2}" / f"p{seed // 2}_u{seed % 2}", babble(seed)
        stem.parent.mkdir(parents=True, exist_ok=True)
        hiss = 2e-4 * np.random.default_rng(seed).normal(size=len(clean))
        soundfile.write(f"{stem}_mic.wav", clean, RATE)
        soundfile.write(f"{stem}_acc.wav", 4 * scipy.signal.sosfilt(SENSOR, clean) + hiss, RATE)
    (folder / "speech").mkdir()
    rows = ["id\tspeaker\ttext"]
    for reader in range(3):
        soundfile.write(folder / "speech" / f"r{reader}_0.wav", babble(10 + reader), RATE)
        rows.append(f"r{reader}_0\tr{reader}\tTHE CAT SAT")
    (folder / "speech" / "index.tsv").write_text("\n".join(rows))
    return folder


@pytest.fixture
def tiny_recipe(tmp_path):
    widths = ("band_channels", "band_memory", "spectrum_memory", "bin_channels")
    narrow_duet = 'family = "duet"' + "".join(f"\n{width} = 10" for width in widths)

    def write(model=narrow_duet, training=""):
        path = tmp_path / "tiny.toml"
        path.write_text(
            f'version = 1\nname = "tiny"\n[model]\n{model}\n'
            f"[training]\nbatch = 2\nclip_seconds = 1\n{training}"
        )
        return path

    return write


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("ossicle.training.data.FITTING_EXCERPTS", 8)
    monkeypatch.setattr("ossicle.training.task.VALIDATION_BATCHES", 1)
    monkeypatch.setattr("ossicle.training.stages.CALIBRATION_BATCHES", 1)
