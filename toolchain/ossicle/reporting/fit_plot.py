"""Quality and pruning against each cost, as one picture."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ossicle.reporting.fit import Candidate, Fit

_FITS, _OVER = "tab:blue", "tab:red"


class _Measure(NamedTuple):
    label: str
    of: Callable[[Candidate], float | None]
    limit_name: str = ""
    unit: float = 1


_COSTS = [
    _Measure("flash, KiB", lambda each: each.flash_bytes, "flash", 1024),
    _Measure("RAM, KiB", lambda each: each.ram_bytes, "RAM", 1024),
    _Measure("load, % (estimate)", lambda each: each.load and 100 * each.load, "load (estimate)"),
    _Measure("thousands of instructions a hop", lambda each: each.instructions, unit=1000),
]
_PRUNING = _Measure("pruned by, %", lambda each: 100 * each.prune)
_OUTCOMES = [
    _Measure("PESQ", lambda each: each.quality.get("pesq")),
    _Measure("STOI", lambda each: each.quality.get("stoi")),
    _PRUNING,
]
_LEGEND = [
    Line2D([], [], color=_FITS, marker="*", markersize=13, linestyle="", label="chosen"),
    Line2D([], [], color=_FITS, marker="o", linestyle="", label="fits"),
    Line2D([], [], color=_OVER, marker="o", linestyle="", label="over a limit"),
    Line2D([], [], color="grey", marker="o", fillstyle="none", linestyle="", label="stand-in"),
    Line2D([], [], color="black", linestyle="--", label="limit"),
]


def _draw(axes: Axes, fit: Fit, cost: _Measure, outcome: _Measure) -> None:
    for each in fit.candidates:
        if (spent := cost.of(each)) is None or (gained := outcome.of(each)) is None:
            continue
        place, chosen = (spent / cost.unit, gained), each == fit.chosen
        axes.plot(
            *place,
            color=_FITS if each.fits else _OVER,
            marker="*" if chosen else "o",
            markersize=13 if chosen else 6,
            fillstyle="full" if each.trained else "none",
        )
        if each.trained and outcome is not _PRUNING:
            axes.annotate(f"{100 * each.prune:g}%", place, xytext=(6, 4), textcoords="offset points")
    dearest = max(cost.of(each) or 0 for each in fit.candidates)
    for limit in fit.chosen.limits if fit.chosen else []:
        # One that nothing comes near would squeeze the points together.
        if limit.name == cost.limit_name and limit.limit <= 1.2 * dearest:
            axes.axvline(limit.limit / cost.unit, color="black", linestyle="--")
    axes.set(xlabel=cost.label, ylabel=outcome.label)
    axes.margins(0.15)
    axes.label_outer()


def save_plot(fit: Fit, path: Path) -> None:
    def known(measures: list[_Measure]) -> list[_Measure]:
        return [one for one in measures if any(one.of(each) is not None for each in fit.candidates)]

    costs, outcomes = known(_COSTS)[:3], known(_OUTCOMES)
    figure = Figure(figsize=(11, 1.2 + 2.4 * len(outcomes)), layout="constrained")
    grid = figure.subplots(len(outcomes), len(costs), sharex="col", sharey="row", squeeze=False)
    for row, outcome in zip(grid, outcomes, strict=True):
        for axes, cost in zip(row, costs, strict=True):
            _draw(axes, fit, cost, outcome)
    figure.suptitle(f"{fit.model} on the {fit.where}", parse_math=False)
    figure.legend(handles=_LEGEND, loc="outside lower center", ncols=len(_LEGEND), frameon=False)
    figure.savefig(path, dpi=110)
