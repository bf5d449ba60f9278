"""The ranges that a float graph's values take on real input, keyed by layer."""

import copy
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.interpreter import Interpreter, in_chunks
from ossicle.compiler.operators.shape import Concat
from ossicle.compiler.tensor import Array, Range
from ossicle.support import atomic
from ossicle.support.errors import InputError

FORMAT_VERSION = 1
_SAFE_GROWTH = 2
"""Of an int16 tensor's peak. It leaves half the headroom."""


@dataclass
class Ranges:
    tensors: dict[str, Range] = field(default_factory=dict)
    """By the name of an input, or of the layer that made the tensor."""
    inner_peaks: dict[str, dict[str, Array]] = field(default_factory=dict)
    """By layer and label, the peaks of values inside a fused operator."""
    means: dict[str, Array] = field(default_factory=dict)
    """Keyed as `tensors` is, the mean of each channel."""

    def save(self, path: Path) -> None:
        content = {
            "version": FORMAT_VERSION,
            "tensors": {name: _decimals(np.array(extent)) for name, extent in self.tensors.items()},
            "inner_peaks": {
                name: {label: _decimals(peaks) for label, peaks in labels.items()}
                for name, labels in self.inner_peaks.items()
            },
            "means": {name: _decimals(means) for name, means in self.means.items()},
        }
        one_line_a_list = re.sub(r"\n {3,}(?=[-\d])|\n +(?=\])", "", json.dumps(content, indent=1))
        atomic.write_text(path, one_line_a_list + "\n")

    @classmethod
    def load(cls, path: Path) -> Ranges:
        try:
            content = json.loads(path.read_bytes())
            if content["version"] != FORMAT_VERSION:
                raise ValueError(
                    f"it has version {content['version']}, and this release reads {FORMAT_VERSION}"
                )
            return cls(
                {name: Range(*_numbers(extent).tolist()) for name, extent in content["tensors"].items()},
                {
                    name: {label: _numbers(peaks) for label, peaks in labels.items()}
                    for name, labels in content["inner_peaks"].items()
                },
                {name: _numbers(means) for name, means in content["means"].items()},
            )
        except KeyError as error:
            raise InputError(f"{path} is not a file of activation ranges: it has no {error}") from error
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise InputError(f"cannot read activation ranges from {path}: {error}") from error

    def also_for(self, quiet: Ranges) -> Ranges:
        """Ranges that hold what quiet input gives too, which after a norm or a logarithm can be more.

        Biases make up for rounded weights at the mean input, and so add an error to any other. Each mean
        leans to the level at which its tensor is fainter, since an error counts most there.
        """
        means = {}
        for name, own in self.means.items():
            loud, faint = (max(each.tensors[name].peak, 1e-15) ** 2 for each in (self, quiet))
            means[name] = _four_digits(own + (quiet.means[name] - own) * (loud / (loud + faint)))
        tensors = {name: extent.union(quiet.tensors[name]) for name, extent in self.tensors.items()}
        inner_peaks = {
            name: {
                label: np.maximum(peaks, quiet.inner_peaks[name][label]) for label, peaks in labels.items()
            }
            for name, labels in self.inner_peaks.items()
        }
        return Ranges(tensors, inner_peaks, means)

    def with_finer_edges(self, graph: Graph) -> Ranges:
        """The graph's inputs and outputs trade half their headroom for one more bit."""
        edges = {*graph.inputs, *graph.outputs}
        for node in reversed(graph.nodes):
            if node.output in edges and (node.keeps_format or isinstance(node, Concat)):
                edges.update(node.inputs)
        names = {tensor.name for tensor in edges} & self.tensors.keys()
        halved = {name: Range(*(end / 2 for end in self.tensors[name])) for name in names}
        return replace(self, tensors=self.tensors | halved)

    def attach(self, graph: Graph) -> None:
        """Write the ranges onto a float graph, where they follow the tensors through every pass."""
        for tensor in graph.constants:
            tensor.range = _extent(np.asarray(tensor.constant))
        for tensor in graph.tensors:
            if tensor.name not in self.tensors or len(self.means.get(tensor.name, ())) != tensor.channels:
                raise InputError(f"the calibration does not fit {tensor.name!r}: it is for another network")
            tensor.range, tensor.means = self.tensors[tensor.name], self.means[tensor.name]
        for node in graph.nodes:
            node.inner_peaks = self.inner_peaks.get(node.output.name, {})


class _Recorder:
    def __init__(self, graph: Graph) -> None:
        self._graph, self.ranges = graph, Ranges()
        self._totals: dict[str, Array] = {}
        self._counts: Counter[str] = Counter()

    def observe(self, node: Operator, label: str, values: Array) -> None:
        labels = self.ranges.inner_peaks.setdefault(node.output.name, {})
        peaks = np.abs(values).reshape(-1, values.shape[-1]).max(axis=0).astype(np.float32)
        labels[label] = np.maximum(labels.get(label, peaks), peaks)

    def play(self, interpreter: Interpreter, sequence: Sequence[Array]) -> None:
        for chunk in in_chunks(self._graph, sequence):
            with np.errstate(all="ignore"):
                traced = interpreter.trace(chunk)
            for tensor, values in traced.items():
                name, extent, rows = tensor.name, _extent(values), values.reshape(-1, tensor.channels)
                if not np.isfinite(extent).all():
                    raise InputError(f"{name!r} is NaN or infinite on the calibration input")
                self.ranges.tensors[name] = extent.union(self.ranges.tensors.get(name, extent))
                self._totals[name] = rows.sum(axis=0, dtype=np.float64) + self._totals.get(name, 0)
                self._counts[name] += len(rows)

    def finish(self) -> Ranges:
        if not self.ranges.tensors:
            raise InputError("the calibration input is empty")
        self.ranges.means = {
            name: _four_digits(total / self._counts[name]) for name, total in self._totals.items()
        }
        return self.ranges


def calibrate(graph: Graph, sequences: Iterable[Sequence[Array]]) -> Ranges:
    """Each sequence starts from a reset, and has one (hops, *shape) float array for each input."""
    recorder = _Recorder(graph)
    for sequence in sequences:
        recorder.play(Interpreter(graph, recorder.observe), sequence)
    return recorder.finish()


def calibrate_on_start(graph: Graph, sequence: Sequence[Array], unseen: int, activation_bits: int) -> Ranges:
    """On all but the last `unseen` hops, so that those can test the result.

    Only a tensor that they would bring near to clipping takes its range from them too.
    """
    if not unseen:
        return calibrate(graph, [sequence])
    recorder = _Recorder(graph)
    interpreter = Interpreter(graph, recorder.observe)
    recorder.play(interpreter, [values[:-unseen] for values in sequence])
    ranges = copy.deepcopy(recorder.finish())
    recorder.play(interpreter, [values[-unseen:] for values in sequence])
    growth = _SAFE_GROWTH if activation_bits == 16 else 0
    for name, extent in recorder.ranges.tensors.items():
        if extent.peak > growth * ranges.tensors[name].peak:
            ranges.tensors[name] = extent
    return replace(ranges, inner_peaks=recorder.ranges.inner_peaks)


def _extent(values: Array) -> Range:
    return Range(float(values.min()), float(values.max()))


def _four_digits(values: Array) -> Array:
    """Enough for a mean, and it halves the file."""
    return np.array([float(f"{value:.4g}") for value in values], np.float32)


def _decimals(values: Array) -> list[float]:
    """The shortest decimals that read back as the same float32 values."""
    return [float(str(value)) for value in values.astype(np.float32)]


def _numbers(decimals: list[float]) -> Array:
    values = np.array(decimals, np.float32)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise ValueError("a range is not a list of finite numbers")
    return values
