"""How audio is cut into frames, and put together again."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import numpy.typing as npt
from pydantic import Field, field_validator

from ossicle.models.keys import RecipeTable

Taper = Literal["hann", "sqrt-hann", "hamming", "vorbis", "none"]
Window = npt.NDArray[np.float64]

MOST_MELS = 256
FAMILY_KEYS = {"rate", "window", "hop", "taper", "synthesis"}
_SHORTEST_FAMILY_WINDOW = 128


def odd_radices(size: int) -> list[int]:
    """The FFT's passes before those of a power of two."""
    found: list[int] = []
    for radix in (3, 5, 7):
        while size % (radix * math.prod(found)) == 0:
            found.append(radix)
    return found


@dataclass(frozen=True)
class Framing:
    """Lengths are in samples. Only the last `synthesis` samples of a frame are played, or else all of it.

    A `padded` frame is filled with zeros up to a power of two for its FFT. The first `lead` samples of the
    window are no part of the frame: they only make it whole hops.
    """

    rate: int
    window: int
    hop: int
    taper: Taper
    synthesis: int | None = None
    padded: bool = True
    lead: int = 0

    def __post_init__(self) -> None:
        for name, length in (("window", self.window), ("synthesis", self.played)):
            if length % self.hop or (length < 2 * self.hop and self.taper != "none"):
                count = "" if self.taper == "none" else "two or more "
                raise ValueError(f"{name} is {length}, but must be {count}whole hops of {self.hop}")
        if (self.fft_size // math.prod(odd_radices(self.fft_size))).bit_count() > 1:
            raise ValueError(f"the FFT's size, {self.fft_size}, has a prime factor over 7")
        if self.played > self.window:
            raise ValueError(f"synthesis is {self.played}, which is longer than the window of {self.window}")

    @property
    def played(self) -> int:
        return self.synthesis or self.window

    @property
    def frame_length(self) -> int:
        return self.window - self.lead

    @property
    def played_of_frame(self) -> int:
        return min(self.played, self.frame_length)

    @property
    def fft_size(self) -> int:
        return 1 << (self.frame_length - 1).bit_length() if self.padded else self.frame_length

    @property
    def bins(self) -> int:
        """Spectra leave out DC, so index k is bin k + 1."""
        return self.fft_size // 2

    def bins_below(self, hertz: float) -> int:
        return min(int(hertz * self.fft_size / self.rate), self.bins)

    def hops_in(self, seconds: float) -> int:
        return math.ceil(seconds * self.rate / self.hop)

    def decay(self, seconds: float) -> float:
        """What a running average with this time constant keeps from one hop to the next."""
        return math.exp(-self.hop / self.rate / seconds)

    def _taper(self, length: int) -> Window:
        hann = np.hanning(length + 1)[:-1]
        tapers: dict[Taper, Window] = {
            "hann": hann,
            "sqrt-hann": np.sqrt(hann),
            "hamming": np.hamming(length + 1)[:-1],
            "vorbis": np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2),
            "none": np.ones(length),
        }
        return tapers[self.taper]

    def analysis_taper(self) -> Window:
        """It peaks at one, in the middle of what is played."""
        falling = self.played_of_frame // 2
        rising = self.frame_length - falling
        slopes = self._taper(2 * rising)[:rising], self._taper(self.played_of_frame)[falling:]
        return np.concatenate([np.zeros(self.lead), *slopes])

    def analysis_window(self) -> Window:
        """White noise gets its variance as every bin's power."""
        window: Window = self.analysis_taper() / np.linalg.norm(self.analysis_taper())
        return window

    def synthesis_window(self) -> Window:
        """With the end of the analysis window, it overlaps and adds to one."""
        product = np.pad(
            np.square(self._taper(self.played_of_frame)), (self.played - self.played_of_frame, 0)
        )
        overlap = np.tile(product.reshape(-1, self.hop).sum(0), self.played // self.hop)
        window: Window = product / overlap / self.analysis_window()[-self.played :].clip(1e-12)
        return window


class FramingOptions(RecipeTable):
    """A recipe's [frontend] table. What it leaves out is the family's choice."""

    rate: Annotated[int, Field(ge=8000, le=48000)] | None = None
    window: Annotated[int, Field(ge=32, le=2048)] | None = None
    hop: Annotated[int, Field(ge=16, le=1024, multiple_of=4)] | None = None
    taper: Taper | None = None
    synthesis: Annotated[int, Field(gt=0)] | None = None

    # The rest describe a user's own network. See plain.py.
    hears: tuple[Literal["body", "mic"], ...] | None = None
    input: Literal["spectrum", "magnitude", "log-power", "mel", "waveform"] | None = None
    output: Literal["spectrum", "mask", "complex-mask", "waveform"] | None = None
    mels: Annotated[int, Field(ge=2, le=MOST_MELS)] | None = None
    mel_style: Literal["librosa", "torchaudio"] | None = None
    log: Literal["ln", "log10", "dB"] | None = None
    log_floor: Annotated[float, Field(ge=1e-30, le=1e3)] | None = None
    drop: Literal["dc", "nyquist"] | None = None
    lookahead: Annotated[int, Field(ge=0, le=32)] | None = None

    @field_validator("hears", mode="before")
    @classmethod
    def _each_input_once(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else list(given) if isinstance(given, tuple) else given
        names = ["body", "mic"] if names == ["both"] else names
        if names not in (None, ["body"], ["mic"], ["body", "mic"], ["mic", "body"]):
            raise ValueError(
                'give ["mic"], ["body"], or both of them in the order that the network takes them'
            )
        return names

    @property
    def heard(self) -> tuple[str, ...]:
        return self.hears or ("mic",)

    def over(self, default: Framing) -> Framing:
        """For a family that has a front end of its own."""
        chosen = self.model_dump(exclude_none=True)
        if others := [key for key in chosen if key not in FAMILY_KEYS]:
            raise ValueError(
                f"{others[0]} is for an imported network or a PyTorch module, not for this family"
            )
        framing = replace(default, **chosen)
        if framing.window < _SHORTEST_FAMILY_WINDOW or framing.taper == "none":
            raise ValueError(f"this family needs a taper, and a window of {_SHORTEST_FAMILY_WINDOW} or more")
        return framing
