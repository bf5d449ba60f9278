"""Score a model, the unprocessed input and other systems' outputs on test clips."""

from ossicle.evaluation.clips import ClipSet
from ossicle.evaluation.results import Evaluation, Result
from ossicle.evaluation.scoring import evaluate

__all__ = ["ClipSet", "Evaluation", "Result", "evaluate"]
