"""What `ossicle fit` finds, as JSON and as tables."""

import math
from typing import Literal

from pydantic import Field

from ossicle.reporting.budget import describe
from ossicle.reporting.report import Limit, Record
from ossicle.reporting.tables import Table
from ossicle.reporting.units import format_quantity, format_size


class Candidate(Record):
    """One build of one model at one ratio. It has no figures if it was refused, say as too large to link."""

    model: str
    prune: float
    trained: bool
    """False for a stand-in, which has the shape of the pruned model and not its sound."""
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    instructions: float | None = None
    """The mean of a whole hop."""
    load: float | None = None
    """The worst hop's estimated time, as a share of the hop."""
    quality: dict[str, float | None] = Field(default_factory=dict)
    limits: list[Limit] = Field(default_factory=list)
    refusal: str | None = None

    @property
    def broken(self) -> list[Limit]:
        return [limit for limit in self.limits if not limit.passed]

    @property
    def fits(self) -> bool:
        return not self.refusal and not self.broken

    @property
    def use(self) -> float:
        """The largest share that it takes of any limit; over 1 if it does not fit."""
        shares = [limit.value / limit.limit if limit.limit else math.inf for limit in self.limits]
        return max(shares, default=math.inf)

    @property
    def title(self) -> str:
        return f"{self.model}, {f'pruned by {100 * self.prune:g}%' if self.prune else 'dense'}"

    @property
    def why_not(self) -> str:
        return self.refusal or "; ".join(map(describe, self.broken))


class Fit(Record):
    version: Literal[1] = Field(default=1, alias="schema")
    model: str
    board: str
    core: str
    clock_hz: int
    cycles_are_estimates: Literal[True] = True
    chosen: Candidate | None = None
    """None if nothing fits."""
    candidates: list[Candidate]
    nearest: Candidate | None = None
    """If nothing fits, the shipped model that comes nearest."""
    validation_speakers: list[str] = Field(default_factory=list)
    folder: str | None = None
    notes: list[str] = Field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.chosen is not None

    @property
    def where(self) -> str:
        return f"{self.board} at {self.clock_hz / 1e6:g} MHz"

    @property
    def verdict(self) -> str:
        if self.chosen:
            return f"{self.chosen.title}, fits the {self.where}"
        closest = min(reversed(self.candidates), key=lambda each: (each.fits, each.use))
        verdict = f"no pruning makes it fit. At best, with {closest.title}, {closest.why_not}"
        if self.nearest:
            outcome = "which fits" if self.nearest.fits else f"where {self.nearest.why_not}"
            verdict += f". The nearest shipped model is {self.nearest.title}, {outcome}"
        return verdict

    def tables(self) -> list[Table]:
        metrics = list(dict.fromkeys(metric for each in self.candidates for metric in each.quality))
        costs = ["flash", "RAM", "instructions", "load (estimate)"]
        header = ["model", "weights", *costs, *map(str.upper, metrics), "result"]
        rows = [self._row(each, metrics) for each in (*self.candidates, self.nearest) if each]
        summary = [["result", self.verdict], ["run folder", str(self.folder)]] if self.chosen else []
        return [
            Table(f"{'Quality and cost' if metrics else 'Cost'} on the {self.where}", header, rows, 2),
            Table("Fit", [], [*summary, *(["note", note] for note in self.notes)], 2),
        ]

    def _row(self, each: Candidate, metrics: list[str]) -> list[str]:
        scores = (each.quality.get(metric) for metric in metrics)
        over = dict.fromkeys(limit.name.removesuffix(" (estimate)") for limit in each.broken)
        result = "fits" if each.fits else f"over: {', '.join(over)}" if over else "does not build"
        return [
            each.title,
            "trained" if each.trained else "stand-in",
            *("-" if size is None else format_size(size) for size in (each.flash_bytes, each.ram_bytes)),
            "-" if each.instructions is None else f"{each.instructions:,.0f}",
            "-" if each.load is None else f"{each.load:.1%}",
            *("-" if score is None else format_quantity(score, "score") for score in scores),
            "chosen" if each == self.chosen else result,
        ]
