"""Finds out by experiment what the sizes that a file leaves open mean.

A size may become one only if many frames at once give what those frames give one at a time.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import onnx

from ossicle.compiler.importers.standard_onnx.runtime import NotRunnableError, OnnxReference, declared_inputs
from ossicle.compiler.tensor import Array

_MOST_FRAMES, _FEWEST_FRAMES, _MOST_VALUES = 128, 4, 2**20
_SQUASHING = ("Clip", "Greater", "HardSigmoid", "Relu", "Sigmoid", "Softmax", "Tanh")
_RESHAPING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_TOLERANCE = 3e-3
"""Of an output's variation. Sums in another order differ by far less."""


@dataclass(frozen=True)
class OpenClip:
    """Many frames along one open axis, and what the model gives for them in one call."""

    axes: dict[str, int]
    """By input, where that axis is."""
    frames: dict[str, Array]
    results: dict[str, Array]

    @property
    def title(self) -> str:
        name, axis = next(iter(self.axes.items()))
        return f"axis {axis} of input {name!r}"

    def feeds(self, count: int | None = None) -> dict[str, Array]:
        return {
            name: np.concatenate(list(values[:count]), self.axes[name]) if name in self.axes else values[0]
            for name, values in self.frames.items()
        }

    def is_given_by(self, reference: OnnxReference, feedback: Mapping[str, str]) -> bool:
        """Whether a call for each frame gives the same. A clip's one result must be the last call's."""
        try:
            calls = reference.stream(self.frames, feedback)
        except NotRunnableError:
            return False
        return all(
            any(_agree(whole, np.moveaxis(calls[name], 0, axis)) for axis in range(calls[name].ndim))
            or _agree(whole, calls[name][-1])
            for name, whole in self.results.items()
        )


def open_axes(model: onnx.ModelProto) -> dict[tuple[str, int], str]:
    """By input and axis, the size's name, which may be empty."""
    return {
        (declared.name, index): axis.dim_param
        for declared in declared_inputs(model)
        for index, axis in enumerate(declared.type.tensor_type.shape.dim)
        if axis.dim_value < 1
    }


def changed_by_one(
    model: onnx.ModelProto, reference: OnnxReference, feedback: Mapping[str, str]
) -> list[OpenClip]:
    """A clip for each open axis that is neither a batch, nor time with all its state fed back."""
    axes = open_axes(model)
    state = {name: axis for name, axis in axes if name in feedback}
    clips: list[OpenClip] = []
    for (name, axis), label in axes.items():
        if name in feedback or any(clip.axes.get(name) == axis for clip in clips):
            continue
        alone = {name: axis}
        named = {other: index for (other, index), text in axes.items() if label and text == label} | alone
        alike = alone | {other: axis for other, index in axes if index == axis and other not in feedback}
        # A model that runs with no other size can only mean one.
        if clip := next(_clips(reference, feedback, [named, alike, alike | state]), None):
            clips.append(clip)
    return [
        clip
        for clip in clips
        if not (clip.is_given_by(reference, {}) or clip.is_given_by(reference, feedback))
    ]


def _clips(
    reference: OnnxReference, feedback: Mapping[str, str], groups: list[dict[str, int]]
) -> Iterator[OpenClip]:
    """For each group of axes with which the model runs."""
    shapes, random = reference.shapes, np.random.default_rng(0)
    count = min(max(_MOST_VALUES // sum(map(math.prod, shapes.values())), _FEWEST_FRAMES), _MOST_FRAMES)
    for axes in groups:
        frames = {
            # Positive, since a model may take a root or a logarithm.
            name: random.exponential(size=(count if name in axes else 1, *shape)).astype(np.float32)
            for name, shape in shapes.items()
            if name not in feedback
        }
        frames = {name: np.broadcast_to(values, (count, *shapes[name])) for name, values in frames.items()}
        clip = OpenClip({name: axis for name, axis in axes.items() if name in frames}, frames, {})
        zeros = {
            name: np.zeros(shapes[name], np.float32).repeat(count, axis)
            for name, axis in axes.items()
            if name in feedback
        }
        with suppress(NotRunnableError):
            results = reference.call(clip.feeds() | zeros)
            clip.results.update(
                {name: results[name] for name in results if name not in feedback.values()} or results
            )
            yield clip


def _agree(whole: Array, pieces: Array) -> bool:
    if whole.size != pieces.size:
        return False
    first, second = (
        np.nan_to_num(values.astype(np.float32)).astype(np.float64).ravel() for values in (whole, pieces)
    )
    allowed = _TOLERANCE * first.std() + 1e-6 * np.abs(first).max(initial=0)
    return bool(np.sqrt(np.square(first - second).mean()) <= allowed)


def before_squashing(model: onnx.ModelProto) -> list[str]:
    """What the last activations read. On noise a detector may be saturated, and agree with anything."""
    makers, names = {name: node for node in model.graph.node for name in node.output}, []
    for name in (declared.name for declared in model.graph.output):
        while (node := makers.get(name)) and node.op_type in (*_SQUASHING, *_RESHAPING):
            name = node.input[0]
            names += [name] * (node.op_type in _SQUASHING and name in makers)
    return names
