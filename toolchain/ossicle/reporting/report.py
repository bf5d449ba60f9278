"""The report that `deploy`, `bench` and `profile` write, and `budget` and `compare` read."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    ValidationError,
    computed_field,
)

from ossicle.support.atomic import write_text
from ossicle.support.errors import InputError

SCHEMA = 1
LARGEST_REPORT_BYTES = 32_000_000
STAGES = ("stft", "cues", "inference", "istft")
Unit = Literal["bytes", "ms", "cycles", "percent", "score", "check", "hops"]


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, serialize_by_alias=True, defer_build=True)


class Timing(Record):
    """The cost of one hop, or of one inference.

    Only the emulator counts instructions, and it gives no cycles for a core that it has no timing of.
    """

    cycles_mean: NonNegativeFloat | None
    cycles_p99: NonNegativeInt | None = None
    cycles_max: NonNegativeInt | None
    instructions_mean: NonNegativeFloat | None = None

    @classmethod
    def of(cls, cycles: Iterable[int], instructions: Iterable[int] = ()) -> Self:
        """Summarise one count for each hop. The percentile is by nearest rank."""
        ordered = sorted(map(int, cycles))
        return cls(
            cycles_mean=_mean(ordered),
            cycles_p99=ordered[math.ceil(0.99 * len(ordered)) - 1] if ordered else None,
            cycles_max=max(ordered, default=None),
            instructions_mean=_mean(list(map(int, instructions))),
        )

    @property
    def mean(self) -> float:
        """Cycles where there are any, and otherwise instructions."""
        return self.cycles_mean or self.instructions_mean or 0


def _mean(counts: list[int]) -> float | None:
    return round(sum(counts) / len(counts), 1) if counts else None


class Layer(Record):
    """One kernel call of the compiled network."""

    name: str
    operator: str
    macs: NonNegativeInt
    weight_bytes: NonNegativeInt
    activation_bytes: NonNegativeInt
    region: str
    timing: Timing | None = None


class Region(Record):
    """One of the chip's memories."""

    name: str
    kind: Literal["flash", "ram"]
    used_bytes: NonNegativeInt
    size_bytes: NonNegativeInt


class Symbol(Record):
    name: str
    size_bytes: NonNegativeInt
    memories: list[str]
    """Where it takes room: "flash", "ram" or both, and the name of its RAM region."""


class Section(Symbol):
    address: NonNegativeInt


class Width(Record):
    dense: int
    pruned: int


class Limit(Record):
    """One gate: a measured figure and the bound on it."""

    name: str
    source: str
    value: float
    limit: float
    unit: Unit
    passed: bool


class LiveRun(Record):
    """Firmware that ran from sensor pins to output pins."""

    measured_on: Literal["board", "emulator", "simulator"]
    wiring: str
    bus_rate: NonNegativeInt
    latency_ms: NonNegativeFloat | None
    """None where no sound came through, or the chip is not emulated."""
    hops: NonNegativeInt
    late_hops: NonNegativeInt
    overruns: NonNegativeInt
    clock_stops: NonNegativeInt
    load: NonNegativeFloat
    """The longest time from the end of a hop's input to the end of its work, where a hop is 1."""
    mean_load: NonNegativeFloat


@dataclass(frozen=True)
class Footprint:
    """What an ELF shows without being run. Each field is also a report key."""

    flash_bytes: int
    ram_bytes: int
    stack_reserved_bytes: int | None
    regions: list[Region]
    """Empty where the ELF is not linked for the board's memory map."""
    sections: list[Section]
    largest_symbols: list[Symbol]


class Report(Record):
    version: int = Field(default=SCHEMA, alias="schema")
    model: str
    board: str
    core: str = "cortex-m7"
    """Reports of version 0.1 name none, as it knew only this one."""
    backend: str
    optimise: str = "balanced"
    clock_hz: int = Field(gt=0)
    measured_on: Literal["board", "emulator", "simulator"] | None
    """None where the firmware was built but no board answered; there are then no timings."""
    cycles_are_estimates: bool = False
    artifacts: dict[str, str | None] = {}
    params: NonNegativeInt
    macs: NonNegativeInt
    flash_bytes: NonNegativeInt
    ram_bytes: NonNegativeInt
    stack_bytes: NonNegativeInt | None = None
    stack_reserved_bytes: NonNegativeInt | None = None
    hop_ms: float | None = Field(default=None, gt=0)
    latency_ms: float | None = None
    hops: NonNegativeInt = 0
    stages: dict[str, Timing] = {}
    total: Timing | None = None
    """All stages of a hop together, so that its maximum is the worst hop."""
    live: LiveRun | None = None
    bit_exact: bool | None = None
    accuracy_db: float | None = None
    min_accuracy_db: float | None = None
    source: str | None = None
    """The MODEL argument that opens these weights again."""
    weights_hash: str | None = None
    prune: float | None = None
    fine_tuned: bool | None = None
    build_hash: str | None = None
    regions: list[Region] = []
    sections: list[Section] = []
    layers: list[Layer] = []
    widths: dict[str, Width] = {}
    quantisation_snr_db: dict[str, float] = {}
    largest_symbols: list[Symbol] = []
    limits: list[Limit] = []
    notes: list[str] = []

    def model_post_init(self, context: object) -> None:
        self.cycles_are_estimates = self.measured_on in ("emulator", "simulator")
        # Version 0.1's `bench` said this in a note alone.
        if self.fine_tuned is None and any("(--timing-only)" in note for note in self.notes):
            self.fine_tuned = False

    def milliseconds(self, cycles: float) -> float:
        return 1000 * cycles / self.clock_hz

    @property
    def timings(self) -> dict[str, Timing]:
        """The stages, and then the total."""
        return self.stages | ({"total": self.total} if self.total else {})

    @property
    def worst_hop_cycles(self) -> int | None:
        """The longest hop; without a total, the sum of the stages' longest, which bounds it."""
        stages = [timing.cycles_max or 0 for timing in self.stages.values()]
        whole = self.total and self.total.cycles_max
        return (max([whole, *stages]) if whole else sum(stages)) or None

    @property
    def worst_hop_ms(self) -> float | None:
        return self.worst_hop_cycles and self.milliseconds(self.worst_hop_cycles)

    @computed_field(alias="load")  # type: ignore[prop-decorator]
    @property
    def worst_hop_load(self) -> float | None:
        """The worst hop's time, as a share of the hop."""
        if self.why_untimed or not self.hop_ms:
            return None
        return self.milliseconds(self.worst_hop_cycles or 0) / self.hop_ms

    @property
    def why_untimed(self) -> str | None:
        """The reason why this report's times cannot be relied on, if there is one."""
        if self.measured_on is None:
            return "the firmware was never run"
        if self.measured_on == "simulator":
            return "it ran on a simulator that does not model cycles"
        if self.worst_hop_cycles:
            return None
        if self.total and self.total.instructions_mean:
            return f"only instructions are counted on the {self.core}"
        return "the report holds no timings"

    def to_json(self) -> str:
        return json.dumps(self.model_dump(), indent=2)

    def save(self, path: Path | str) -> None:
        write_text(Path(path), self.to_json() + "\n")

    @classmethod
    def load(cls, path: Path | str) -> Self:
        with Path(path).open("rb") as file:
            content = file.read(LARGEST_REPORT_BYTES + 1)
        if len(content) > LARGEST_REPORT_BYTES:
            raise InputError(f"{path}: not a report: it is over {LARGEST_REPORT_BYTES // 10**6} MB")
        try:
            # From bytes, json also reads the BOM and the UTF-16 that PowerShell's `>` writes.
            fields = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a JSON report: {error}") from error
        if not isinstance(fields, dict) or "schema" not in fields:
            raise InputError(f"{path}: not an Ossicle report: it has no `schema` key")
        if fields["schema"] != SCHEMA:
            raise InputError(f"{path}: report schema {fields['schema']!r}, but this version reads {SCHEMA}")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
