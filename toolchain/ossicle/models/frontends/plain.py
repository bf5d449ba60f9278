"""The front end of a user's own network: the textbook STFT, in the layout that the network has.

Spectra are those of `numpy.fft.rfft` on tapered frames of full scale 1, with DC and no level reference. A
plane is one real number for each bin, mel or sample of one signal, so a complex spectrum is two planes.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ossicle.audio.hearing import Hears
from ossicle.models.frontends.base import Feature, FrontEnd, Lookup, Scalars
from ossicle.models.frontends.framing import MOST_MELS, Framing, FramingOptions
from ossicle.models.frontends.mel import mel_corners, triangles_between, weights_by_bin

USUAL_FRAMING = Framing(rate=16000, window=512, hop=256, taper="sqrt-hann")
USUAL_MELS = 64
USUAL_LOG_FLOOR = 1e-10
LOG_UNITS_A_NEPER = {"ln": 1.0, "log10": 1 / math.log(10), "dB": 10 / math.log(10)}
# An input's mean is taken out once its square nears this share of the variance. Speech's never does.
OFFSET_SECONDS = 1.0
OFFSET_SHARE = 0.1


class Plane(NamedTuple):
    """Where a plane lies: in which of the network's inputs or outputs, and at which of its elements."""

    tensor: int
    start: int
    stride: int


@dataclass(frozen=True)
class Tensors:
    """A network's inputs or its outputs, and the planes in them, each `length` long."""

    sizes: tuple[tuple[str, int], ...]
    planes: tuple[Plane, ...]
    length: int
    number_type: str = "int16"

    @classmethod
    def flat(cls, name: str, count: int, length: int) -> Self:
        planes = tuple(Plane(0, index * length, 1) for index in range(count))
        return cls(((name, count * length),), planes, length)

    def features(self) -> dict[str, Feature]:
        return {name: Feature(1, size, peak=None) for name, size in self.sizes}


@dataclass(frozen=True, kw_only=True)
class PlainFrontEnd(FrontEnd):
    """The planes of `taken` are in the order of the firmware's channels, each real part first."""

    options: FramingOptions
    taken: Tensors
    given: Tensors

    kind = "plain"
    keeps_dc = True

    def __post_init__(self) -> None:
        most = min(self.framing.bins - 1, MOST_MELS)
        if self.options.input == "mel" and not 2 <= self.taken.length <= most:
            raise ValueError(f"this window can have 2 to {most} mels, not {self.taken.length}")

    @property
    def hears(self) -> Hears:
        return Hears.of(*(name in self.options.heard for name in ("body", "mic")))

    @property
    def needs_mic(self) -> bool:
        return self.hears.mic

    @property
    def inputs(self) -> dict[str, Feature]:
        return self.taken.features()

    @property
    def outputs(self) -> list[Feature]:
        return list(self.given.features().values())

    @property
    def output(self) -> Feature:
        return Feature(1, sum(each.size for each in self.outputs), peak=None)

    @property
    def bins(self) -> range:
        """Those that the network knows of, counted from DC. The others are silent."""
        return kept_bins(self.framing, self.options)

    @property
    def masks_bands(self) -> bool:
        return self.options.output == "mask" and self.given.length != len(self.bins)

    @property
    def spectrum_gain(self) -> float:
        """Of these spectra over the shared path's, whose window has unit energy."""
        return float(np.linalg.norm(self.framing.analysis_taper()))

    @property
    def waveform_gain(self) -> float:
        """Untapered frames are summed as they are, where the inverse transform would take their mean."""
        overlap = self.framing.played // self.hop if self.framing.taper == "none" else 1
        return overlap / self.spectrum_gain

    @property
    def log_unit(self) -> float:
        return LOG_UNITS_A_NEPER[self.options.log or "ln"]

    @property
    def log_floor(self) -> float:
        return self.options.log_floor or USUAL_LOG_FLOOR

    def uncompiled(self) -> Self:
        taken, given = (replace(each, number_type="float32") for each in (self.taken, self.given))
        return replace(self, taken=taken, given=given)

    def filters(self) -> Lookup:
        corners = self._mel_corners()
        heights = np.where(self.options.mel_style == "torchaudio", 1, 2 / (corners[2:] - corners[:-2]))
        filters: Lookup = heights[:, None] * triangles_between(corners, self.rate, self.framing.fft_size)
        return filters

    def _mel_corners(self) -> Lookup:
        if self.options.mel_style == "torchaudio":  # HTK's scale.
            return np.geomspace(700, 700 + self.rate / 2, self.taken.length + 2) - 700
        return mel_corners(self.rate, self.taken.length)

    def band_places(self) -> Lookup:
        """Where each bin lies among the mels' centres, for a mask of one gain a mel."""
        centres = self._mel_corners()[1:-1] * self.framing.fft_size / self.rate
        return np.interp(np.arange(self.framing.bins + 1), centres, np.arange(len(centres)))

    def scalars(self) -> Scalars:
        scalars: Scalars = {
            "takes": f"AS_{self.options.input}".upper().replace("-", "_"),
            "gives": f"AS_{self.options.output}".upper().replace("-", "_"),
            "takes_mels": int(self.options.input == "mel"),
            "masks_bands": int(self.masks_bands),
            "first_bin": self.bins.start,
            "end_bin": self.bins.stop,
            "spectrum_gain": self.spectrum_gain,
            "waveform_gain": self.waveform_gain,
            "log_units_an_octave": self.log_unit * math.log(2),
            "power_floor": self.log_floor,
            "offset_decay": self.framing.decay(OFFSET_SECONDS),
            "offset_share": OFFSET_SHARE,
        }
        for side, tensors in (("input", self.taken), ("output", self.given)):
            number = "float" if tensors.number_type == "float32" else f"{tensors.number_type}_t"
            scalars |= {f"{side}_length": tensors.length, f"{side}_number": number}
        return super().scalars() | scalars

    def tables(self) -> dict[str, Lookup]:
        tables = {
            "input_planes": np.array(self.taken.planes, np.int32).ravel(),
            "output_planes": np.array(self.given.planes, np.int32).ravel(),
        }
        if self.options.input == "mel":
            tables |= weights_by_bin(self.filters())
        if self.masks_bands:
            tables["band_places"] = self.band_places().astype(np.float32)
        return tables


def kept_bins(framing: Framing, options: FramingOptions) -> range:
    return range(options.drop == "dc", framing.bins + (options.drop != "nyquist"))
