"""The front ends' arithmetic for training: whole clips at once, with gradients."""

from collections.abc import Callable
from typing import Any

from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.pytorch.base import ClipFrontEnd
from ossicle.models.frontends.pytorch.cross import CrossOnClips
from ossicle.models.frontends.pytorch.cues import CuesOnClips
from ossicle.models.frontends.pytorch.mel import MelOnClips
from ossicle.models.frontends.pytorch.plain import PlainOnClips

_BY_KIND: dict[str, Callable[[Any], ClipFrontEnd]] = {
    "cross": CrossOnClips,
    "cues": CuesOnClips,
    "mel": MelOnClips,
    "plain": PlainOnClips,
}


def on_clips(front_end: FrontEnd) -> ClipFrontEnd:
    return _BY_KIND[front_end.kind](front_end)
