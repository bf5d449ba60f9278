"""What firmware says of itself, so that a host can attach to a board knowing nothing else."""

from pydantic import BaseModel

from ossicle.audio.hearing import Hears
from ossicle.reporting.report import Layer


class Description(BaseModel):
    rate: int
    hop: int
    delay_samples: int
    latency_ms: float
    needs_mic: bool
    needs_body: bool = True
    params: int
    macs: int

    @property
    def hears(self) -> Hears:
        return Hears.of(self.needs_body, self.needs_mic)


class Manifest(BaseModel):
    version: int = 1
    model: str
    backend: str
    optimise: str = "balanced"
    prune: float | None = None
    fine_tuned: bool | None = None
    description: Description | None = None
    params: int | None = None
    macs: int | None = None
    """These two are for a bare network, which has no description."""
    exported: bool | None = None
    """True in an exported library, which runs on a board that Ossicle knows nothing of."""
    layers: list[Layer]
