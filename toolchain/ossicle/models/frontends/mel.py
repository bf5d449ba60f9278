"""PhonCon's front end: log-mels and MFCCs in, and out a correction of the sensor's spectrum or new mels."""

import math
from dataclasses import dataclass

import numpy as np

from ossicle.models.frontends.base import Feature, FrontEnd, Lookup, Scalars
from ossicle.models.frontends.framing import Framing
from ossicle.models.frontends.guard import sensor_gain

USUAL_FRAMING = Framing(rate=16000, window=512, hop=256, taper="hann")
MELS = 80
MFCCS = 40
_COSINE_STEP = 2.0**-14


def mel_corners(rate: int, count: int) -> Lookup:
    """In hertz, on Slaney's scale, which is linear below 1 kHz."""
    log_step = math.log(6.4) / 27
    mels = np.linspace(0, 15 + math.log(rate / 2000) / log_step, count + 2)
    edges: Lookup = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * log_step))
    return edges


def triangles_between(corners: Lookup, rate: int, fft_size: int) -> Lookup:
    """As (filters, bins without DC). Each peaks at one."""
    edges = corners[:, None]
    hertz = np.arange(1, fft_size // 2 + 1) * rate / fft_size
    rising = (hertz - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - hertz) / (edges[2:] - edges[1:-1])
    triangles: Lookup = np.minimum(rising, falling).clip(0)
    return triangles


def mel_triangles(rate: int, fft_size: int, count: int) -> Lookup:
    return triangles_between(mel_corners(rate, count), rate, fft_size)


def mel_filters(rate: int, fft_size: int, count: int) -> Lookup:
    """The triangles, each summing to one."""
    triangles = mel_triangles(rate, fft_size, count)
    filters: Lookup = triangles / triangles.sum(1, keepdims=True).clip(1e-12)
    return filters


def weights_by_bin(filters: Lookup) -> dict[str, Lookup]:
    """For the C: a bin lies under two neighbouring triangles."""
    lower = np.minimum((filters > 0).argmax(0), len(filters) - 2)
    weights = filters[lower[:, None] + [0, 1], np.arange(len(lower))[:, None]]
    return {"lower_mels": lower.astype(np.uint8), "mel_weights": weights.astype(np.float32).ravel()}


@dataclass(frozen=True)
class MelFrontEnd(FrontEnd):
    """Bins above `band_hz` are not heard: training leaves them empty, so noise there would be a surprise.

    With `correction_db`, the network gives each mel a gain in nepers, within that many dB, and the sensor's
    harmonics survive. Without, it gives log-mels, whose pseudo-inverse takes the sensor's phase.
    """

    framing: Framing = USUAL_FRAMING
    with_mfccs: bool = False
    band_hz: int = 4000
    correction_db: float = 0

    kind = "mel"
    needs_mic = False

    def __post_init__(self) -> None:
        # Triangles narrower than a bin cannot be told apart, and inverting them would amplify errors.
        if (spread := np.linalg.svd(self.filters(), compute_uv=False))[-1] < 0.01 * spread[0]:
            raise ValueError(f"a window of {self.framing.window} is too short for {MELS} mels at this rate")
        if self.heard_bins < self.framing.bins and self._shift > self._usable_bins:
            raise ValueError(f"with a hop of {self.hop}, sensor_band_hz must be higher than {self.band_hz}")

    @property
    def inputs(self) -> dict[str, Feature]:
        mfccs = {"mfccs": Feature(1, MFCCS, peak=24)} if self.with_mfccs else {}
        return {"mels": Feature(1, MELS, peak=4)} | mfccs

    @property
    def output(self) -> Feature:
        return Feature(1, MELS, peak=8)

    @property
    def sensor_band_hz(self) -> float:
        return min(self.band_hz, self.rate / 2)

    @property
    def heard_bins(self) -> int:
        """The C works on four at a time."""
        return self.framing.bins_below(self.band_hz) // 4 * 4

    @property
    def _usable_bins(self) -> int:
        """Anti-alias filters empty the very top of the band."""
        return self.heard_bins - self.heard_bins // 16

    @property
    def _shift(self) -> int:
        """About half the band, and a whole number of turns a hop, so that frames overlap-add cleanly."""
        step = self.framing.fft_size // math.gcd(self.framing.fft_size, self.hop)
        return max(self.heard_bins // 2 // step, 1) * step

    def filters(self) -> Lookup:
        return mel_filters(self.rate, self.framing.fft_size, MELS)

    @property
    def most_nepers(self) -> float:
        return self.correction_db * math.log(10) / 20

    def areas(self) -> Lookup:
        """With these, the filters sum in each bin to the sensor's gain, which so takes none of the bound."""
        areas: Lookup = sensor_gain(self) * mel_triangles(self.rate, self.framing.fft_size, MELS).sum(1)
        return areas

    def cosines(self) -> Lookup:
        """The orthonormal DCT, as (MFCCs, mels)."""
        cosines: Lookup = np.cos(math.pi / MELS * np.arange(MFCCS)[:, None] * (np.arange(MELS) + 0.5))
        cosines[0] /= math.sqrt(2)
        return cosines * math.sqrt(2 / MELS)

    def phase_bins(self) -> Lookup:
        """The index whose phase each bin takes. Those above the sensor's band repeat its top octave."""
        indices, usable, shift = np.arange(self.framing.bins), self._usable_bins, self._shift
        if self.heard_bins == len(indices):
            return indices
        return np.where(indices < usable, indices, usable - shift + (indices - usable) % shift)

    def scalars(self) -> Scalars:
        return super().scalars() | {
            "with_mfccs": int(self.with_mfccs),
            "heard_bins": self.heard_bins,
            "mels": MELS,
            "mfccs": MFCCS,
            "cosine_step": _COSINE_STEP,
            "corrects": int(self.correction_db > 0),
            "most_nepers": self.most_nepers,
        }

    def tables(self) -> dict[str, Lookup]:
        filters, bins = self.filters(), self.framing.bins
        tables = weights_by_bin(filters)
        tables["phase_bins"] = self.phase_bins().astype(np.min_scalar_type(bins - 1))
        if self.correction_db:
            tables["mel_areas"] = self.areas().astype(np.float32)
        else:
            factor = np.linalg.cholesky(filters @ filters.T)
            roots = factor.diagonal()
            tables["mel_couplings"] = np.append(0, factor.diagonal(-1) / roots[:-1]).astype(np.float32)
            tables["mel_pivots"] = (roots**-2).astype(np.float32)
        if self.with_mfccs:
            halves = self.cosines()[:, : MELS // 2]
            tables["cosines"] = np.round(halves / _COSINE_STEP).astype(np.int16).ravel()
        return tables
