"""Front ends in each of their forms, and made-up sounds to play to them."""

import numpy as np
import scipy.ndimage
import scipy.signal

from ossicle.models.frontends.cross import CrossFrontEnd
from ossicle.models.frontends.cues import CueFrontEnd
from ossicle.models.frontends.framing import Framing, FramingOptions
from ossicle.models.frontends.mel import MelFrontEnd

FRONT_ENDS = {
    "cues": CueFrontEnd(),
    "cues, microphone only": CueFrontEnd(uses_sensor=False),
    "cues, 10 ms hops": CueFrontEnd(Framing(16000, 480, 160, "hann")),
    "cross": CrossFrontEnd(),
    "cross, short synthesis": CrossFrontEnd(Framing(16000, 480, 120, "sqrt-hann", synthesis=240)),
    "mel": MelFrontEnd(band_hz=8000),
    "mel, mfccs": MelFrontEnd(with_mfccs=True),
    "mel, correction": MelFrontEnd(correction_db=45, sensor_gain_db=6),
    "mel, late correction": MelFrontEnd(with_mfccs=True, lookahead_hops=3, correction_db=12),
    "mel, look-ahead": MelFrontEnd(with_mfccs=True, lookahead_hops=7),
    "mel, weak sensor, 10 ms hops": MelFrontEnd(Framing(16000, 480, 160, "hann"), sensor_gain_db=20),
}
# Of [frontend], for a network of the user's own.
TABLES = {
    "spectrum": FramingOptions(input="spectrum", output="spectrum"),
    "no taper": FramingOptions(input="magnitude", output="mask", hop=128, taper="none"),
    "20 ms": FramingOptions(
        input="log-power", output="complex-mask", window=320, taper="hann", log="dB", drop="dc"
    ),
    "mels": FramingOptions(input="mel", output="mask", hears=["mic", "body"], mels=24, rate=8000, window=256),
    "waveform": FramingOptions(input="waveform", output="waveform", hop=64, hears=["body"]),
    "25 ms": FramingOptions(
        input="spectrum", output="mask", window=400, hop=160, hears=["both"], taper="hann"
    ),
    "uneven": FramingOptions(input="magnitude", output="mask", window=512, hop=100),
    "with context": FramingOptions(input="waveform", output="waveform", window=576, hop=512),
    "late": FramingOptions(input="spectrum", output="mask", lookahead=2, window=480, hop=120, synthesis=240),
}


def recording(rate, hop, hops, seed=0):
    """Bursts of a gliding harmonic tone: muffled and offset on the sensor, in noise on the microphone."""
    random = np.random.default_rng(seed)
    time = np.arange(hop * hops) / rate
    turns = np.cumsum(140 + 40 * np.sin(5 * time)) / rate
    bursts = np.sin(2 * np.pi * 2 * time - 1).clip(0) ** 2
    overtones = [bursts * np.sin(2 * np.pi * order * turns + order) / order for order in range(1, 20)]
    body = sum(tone * 0.7**order for order, tone in enumerate(overtones)) * 5000 + 3000
    mic = sum(overtones) * 4000 + random.normal(0, 600, time.size)
    return (body + random.normal(0, 20, time.size)).astype(np.int16), mic.astype(np.int16)


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def at_level(sound, dbfs):
    return sound * 10 ** (dbfs / 20) / rms(sound)


def pcm(sound):
    return (sound * 32768).round().clip(-32768, 32767).astype(np.int16)


def hiss(samples, rate, seed=0):
    return np.random.default_rng(seed).normal(size=samples)


def hum(samples, rate, seed=0):
    turns = (50 + 10 * (seed % 2)) * np.arange(samples) / rate
    return sum(np.sin(2 * np.pi * order * turns) / order for order in (1, 2, 3, 5, 7))


def clicks(samples, rate, seed=0):
    random = np.random.default_rng(seed)
    sound = random.normal(0, 1e-3, samples)
    sound[random.integers(samples, size=3 * samples // rate + 1)] += 1
    return sound


def chewing(samples, rate, seed=0):
    """Low thuds with a crunch on each, three in two seconds."""
    bites = np.sin(2 * np.pi * 1.5 * np.arange(samples) / rate).clip(0) ** 6
    thuds = scipy.signal.sosfilt(
        scipy.signal.butter(2, 150, fs=rate, output="sos"), hiss(samples, rate, seed)
    )
    return bites * (thuds + 0.03 * hiss(samples, rate, seed + 1)) + 1e-3 * hiss(samples, rate, seed + 2)


def recent_peaks(signals, rate):
    """Of the louder signal, over the 0.3 s up to each sample."""
    span = int(0.3 * rate)
    louder = np.abs(np.array(signals, float)).max(0)
    return scipy.ndimage.maximum_filter1d(louder, span, mode="constant", origin=(span - 1) // 2)
