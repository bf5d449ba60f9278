"""What `ossicle evaluate` finds, as JSON and as tables."""

from collections import defaultdict
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from pydantic import Field

from ossicle.audio.colouring import colouring_of
from ossicle.evaluation.conditions import CONDITIONS, NORMAL
from ossicle.reporting.report import Record
from ossicle.reporting.tables import Table

Means = dict[str, float | None]


class _Column(NamedTuple):
    heading: str
    digits: int
    scale: int = 1


_COLUMNS = {
    "pesq": _Column("PESQ", 3),
    "stoi": _Column("STOI", 3),
    "si_sdr": _Column("SI-SDR", 1),
    "dnsmos": _Column("DNSMOS", 2),
    "colouring": _Column("Colouring", 1),
    "cer": _Column("CER %", 1, 100),
}
_HEADINGS = {metric: column.heading for metric, column in _COLUMNS.items()}


class ClipScores(Record):
    name: str
    speaker: str
    snr_db: float | None
    scores: Means
    unscored: dict[str, str]
    """Why a metric has no score."""
    band_ratios_db: list[float] | None = None
    reference_text: str | None = None
    heard_text: str | None = None


class Result(Record):
    """One system under one condition. A mean leaves out the clips that have no such score."""

    system: str
    condition: str
    engine: str | None = None
    prune: float | None = None
    mean: Means
    spread: Means = Field(default_factory=dict)
    """The standard deviation over clips."""
    by_snr: dict[str, Means]
    spread_by_snr: dict[str, Means] = Field(default_factory=dict)
    unscored_clips: int
    clips: list[ClipScores]

    @classmethod
    def of(
        cls, system: str, condition: str, clips: list[ClipScores], engine: str | None, prune: float | None
    ) -> Result:
        snrs_db = sorted({clip.snr_db for clip in clips if clip.snr_db is not None})
        at_snr = {f"{snr:g}": [clip for clip in clips if clip.snr_db == snr] for snr in snrs_db}
        return cls(
            system=system,
            condition=condition,
            engine=engine,
            prune=prune,
            mean=_means(clips),
            spread=_spreads(clips),
            by_snr={snr: _means(some) for snr, some in at_snr.items()},
            spread_by_snr={snr: _spreads(some) for snr, some in at_snr.items()},
            unscored_clips=sum(bool(clip.unscored) for clip in clips),
            clips=clips,
        )


class Evaluation(Record):
    version: Literal[1] = Field(default=1, alias="schema")
    model: str | None
    data: str
    rate: int
    pesq_mode: Literal["narrowband", "wideband"]
    metrics: list[str]
    recogniser: str | None = None
    repairs: list[str] = Field(default_factory=list)
    """What was corrected in the clips, or left out of them."""
    results: list[Result]

    def tables(self) -> list[Table]:
        normal = [result for result in self.results if result.condition == NORMAL]
        tables = [self._summary(normal), *(_by_snr(normal, metric) for metric in self.metrics)]
        if len(normal) < len(self.results):
            tables += [_by_condition(self.results, metric) for metric in self.metrics]
        return [table for table in (*tables, _unscored(self.results)) if table.rows]

    def _summary(self, results: list[Result]) -> Table:
        rows = [
            [
                result.system,
                f"{len(result.clips) - result.unscored_clips} of {len(result.clips)}",
                *(_cell(result, metric) for metric in self.metrics),
            ]
            for result in results
        ]
        title = f"Mean scores on {self.data} ({self.rate / 1000:g} kHz, {self.pesq_mode} PESQ)"
        if any(value is not None for result in results for value in result.spread.values()):
            title += " ± the standard deviation over clips"
        return Table(title, ["system", "clips scored", *map(_HEADINGS.__getitem__, self.metrics)], rows)


def _values(clips: list[ClipScores]) -> dict[str, list[float]]:
    return {
        metric: [value for clip in clips if (value := clip.scores[metric]) is not None]
        for metric in clips[0].scores
    }


def _means(clips: list[ClipScores]) -> Means:
    means = {metric: fmean(values) if values else None for metric, values in _values(clips).items()}
    # Colouring is what the clips have in common: the range of their mean ratios.
    if ratios := [clip.band_ratios_db for clip in clips if clip.band_ratios_db]:
        means["colouring"] = colouring_of(ratios)
    return means


def _spreads(clips: list[ClipScores]) -> Means:
    return {metric: stdev(values) if len(values) > 1 else None for metric, values in _values(clips).items()}


def _cell(result: Result | None, metric: str, snr: str | None = None) -> str:
    if result is None:
        return "-"
    means = result.mean if snr is None else result.by_snr.get(snr, {})
    spreads = result.spread if snr is None else result.spread_by_snr.get(snr, {})
    _, digits, scale = _COLUMNS[metric]
    values = (means.get(metric), spreads.get(metric))
    return " ± ".join(f"{value * scale:.{digits}f}" for value in values if value is not None) or "-"


def _by_snr(results: list[Result], metric: str) -> Table:
    snrs = sorted({snr for result in results for snr in result.by_snr}, key=float)
    rows = [[result.system, *(_cell(result, metric, snr) for snr in snrs)] for result in results if snrs]
    return Table(f"{_HEADINGS[metric]} by SNR", ["system", *(f"{snr} dB" for snr in snrs)], rows)


def _by_condition(results: list[Result], metric: str) -> Table:
    systems = list(dict.fromkeys(result.system for result in results if result.condition != NORMAL))
    found = {(result.condition, result.system): result for result in results}
    rows = [
        [condition, *(_cell(found.get((condition, system)), metric) for system in systems)]
        for condition in CONDITIONS
        if any(result.condition == condition for result in results)
    ]
    return Table(f"{_HEADINGS[metric]} by condition", ["condition", *systems], rows)


def _unscored(results: list[Result]) -> Table:
    metrics: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for result in results:
        for clip in result.clips:
            for metric, reason in clip.unscored.items():
                metrics[result.system, result.condition, clip.name, reason].append(_HEADINGS[metric])
    rows = [[*key, ", ".join(names)] for key, names in metrics.items()]
    return Table(
        "Not scored, and left out of the means", ["system", "condition", "clip", "why", "scores"], rows, 5
    )
