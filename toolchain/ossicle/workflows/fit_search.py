"""Measures builds against a budget, to find how little pruning will do."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ossicle.device.site import Site
from ossicle.models.pruning import Channels
from ossicle.models.recipe import MAX_PRUNE
from ossicle.models.store import StoredModel, shipped_model, shipped_names
from ossicle.models.torch_module import TorchModule
from ossicle.reporting.budget import Budget, check_report, require
from ossicle.reporting.fit import Candidate
from ossicle.support.errors import CheckError, InputError
from ossicle.support.progress import say
from ossicle.workflows.build import Build
from ossicle.workflows.loading import stored_model
from ossicle.workflows.measure import profile

# Cost does not fall evenly: a layer that fills its tiles can be cheaper than one a channel narrower.
_NEAR_MISS, _MOST_NEAR_MISSES = 1.1, 8


@dataclass(frozen=True)
class Goal:
    """What a build must fit, and how it is compiled."""

    site: Site
    budget: Budget
    backend: str = "tuned"
    optimise: str = "balanced"

    def __post_init__(self) -> None:
        core, budget = self.site.target.core, self.budget
        if core.timing is None and {budget.load, budget.hop_ms, budget.cycles} != {None}:
            raise InputError(f"time cannot be checked: only instructions are counted on the {core.name}")

    def measure(self, stored: StoredModel, ratio: float) -> Candidate:
        """With a stand-in, where the ratio has no weights."""
        candidate = Candidate(model=stored.name, prune=ratio, trained=stored.has_weights(ratio))
        model = stored_model(stored, ratio, timing_only=not candidate.trained)
        try:
            report = profile(Build(model, self.site.target, self.backend, self.optimise), self.site)
        except CheckError as error:
            candidate.refusal = str(error)
        else:
            limits = check_report(report, replace(self.budget, timing_only=True))
            require(limit for limit in limits if limit.unit == "check")  # No pruning mends these.
            candidate.limits = [limit for limit in limits if limit.unit != "check"]
            candidate.flash_bytes, candidate.ram_bytes = report.flash_bytes, report.ram_bytes
            candidate.instructions = report.total.instructions_mean if report.total else None
            candidate.load = report.worst_hop_load
        say(f"{candidate.title}: {candidate.why_not or 'fits'}")
        return candidate


def distinct_ratios(stored: StoredModel, trained: Collection[float]) -> list[float]:
    """Whole percentages that each give other widths, with `trained` standing for any that equal them."""
    if isinstance(stored.recipe.model, TorchModule):  # Its widths take a trace to find, so steps are coarser.
        return sorted({*trained, *(percent / 100 for percent in range(0, round(100 * MAX_PRUNE) + 1, 5))})
    channels = Channels(stored.recipe.network())
    by_widths: dict[frozenset[tuple[str, int]], float] = {}
    for ratio in (*trained, *(percent / 100 for percent in range(round(100 * MAX_PRUNE) + 1))):
        kept = channels.choose([np.arange(channels.count)], ratio, {})
        by_widths.setdefault(frozenset((name, len(each)) for name, each in kept.items()), ratio)
    return sorted({*by_widths.values(), *trained})


def least_pruning(
    ratios: Sequence[float], trained: Collection[float], measure: Callable[[float], Candidate]
) -> float | None:
    """`measure` must remember its answers."""
    enough = [ratio for ratio in sorted(trained) if measure(ratio).fits] or [ratios[-1]]
    if not measure(enough[0]).fits:
        return None
    known = ratios.index(enough[0])
    least = known and bisect_left(ratios, True, lo=1, hi=known, key=lambda ratio: measure(ratio).fits)
    for index in reversed(range(least)):
        if least - index > _MOST_NEAR_MISSES or (candidate := measure(ratios[index])).use > _NEAR_MISS:
            break
        if candidate.fits:
            least = index
    return ratios[least]


def nearest_shipped(goal: Goal, stored: StoredModel) -> Candidate:
    """Of those that need no other sensor, as they are shipped: the largest that fits, or the least over."""
    hears, models = stored.recipe.hears, list(map(shipped_model, shipped_names()))
    alike = [model for model in models if model.recipe.hears == hears]
    body_only = [model for model in models if hears.body and hears.mic and not model.recipe.uses_mic]
    candidates: list[Candidate] = []
    for group in (alike or models, body_only):
        candidates += [goal.measure(model, model.ratio(None)) for model in group]
        if fitting := [each for each in candidates if each.fits]:
            return max(fitting, key=lambda each: each.instructions or 0)
    return min(candidates, key=lambda each: each.use)
