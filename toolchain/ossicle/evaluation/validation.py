"""Mean scores on clips that are already in memory, to compare one model's pruning ratios."""

from collections.abc import Sequence
from statistics import fmean

from ossicle.audio.files import Samples
from ossicle.evaluation.scores import score
from ossicle.models.store import StoredModel
from ossicle.workflows.engines import open_engine

_METRICS = ("pesq", "stoi")


class Validation:
    def __init__(self, clips: Sequence[tuple[Samples | None, Samples | None, Samples]], rate: int) -> None:
        """Each clip is its body sensor, microphone and clean speech. Those with no speech are left out."""
        self._rate = rate
        self._clips = [clip for clip in clips if not score(clip[2], clip[2], rate, _METRICS).unscored]

    def score(self, stored: StoredModel, ratio: float, backend: str) -> dict[str, float | None]:
        """An output that cannot be scored leaves no mean, since leaving it out would flatter the model."""
        with open_engine(stored, "int", ratio, backend) as engine:
            scores = [
                score(clean, engine.enhance(body, mic), self._rate, _METRICS)
                for body, mic, clean in self._clips
            ]
        columns = {metric: [getattr(each, metric) for each in scores] for metric in _METRICS}
        return {name: fmean(each) if each and None not in each else None for name, each in columns.items()}
