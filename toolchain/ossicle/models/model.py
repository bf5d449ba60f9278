"""What is compiled, measured and exported, whether it was shipped, trained or brought as a file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ossicle.models.frontends.base import FrontEnd

if TYPE_CHECKING:
    from ossicle.compiler.calibration import Ranges
    from ossicle.compiler.graph import Graph
    from ossicle.compiler.tensor import Array

STAND_IN_NOTE = "not fine-tuned (--timing-only): time and size hold, but the sound does not"


@dataclass(frozen=True, kw_only=True)
class Model:
    """A one-hop graph, its ranges, and perhaps a front end. A cached build never needs the first two."""

    name: str
    identity: str
    """A hash of all that the graph, the ranges, the front end and the samples depend on."""
    file: Path
    """The graph as .onnx or .tflite."""
    is_own_export: bool = False
    """Whether Ossicle wrote that file from its own layers. Only those convert to TFLite."""
    read_graph: Callable[[], Graph]
    read_ranges: Callable[[], Ranges | None]
    """None for a graph that is already quantised."""
    read_samples: Callable[[], list[Array]]
    """Consecutive calls' worth of each input, in the graph's own number types."""
    front_end: FrontEnd | None = None
    activation_bits: int = 16
    min_accuracy_db: float | None = None
    """Precision is raised until the network is this near its source."""
    read_streams: Callable[[], list[list[Array]]] = list
    """Consecutive frames of each input on which to check that, loud and quiet, in place of the samples."""
    unseen_frames: int = 0
    """So many at the end of a stream were not used for the ranges."""

    params: int
    macs: int
    widths: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Each layer's channels before and after pruning."""
    prune: float | None = None
    fine_tuned: bool | None = None
    """False where the weights or the ranges are stand-ins, which serve for time and size only."""
    source: str | None = None
    """The MODEL argument that opens it again from any folder."""
    weights_hash: str | None = None
    given_files: Sequence[Path] = ()
    """What the user named, which no result may replace."""
    notes: Sequence[str] = ()

    @cached_property
    def graph(self) -> Graph:
        return self.read_graph()

    @cached_property
    def ranges(self) -> Ranges | None:
        return self.read_ranges()

    @cached_property
    def samples(self) -> list[Array]:
        return self.read_samples()

    @property
    def timing_only(self) -> bool:
        return self.fine_tuned is False
