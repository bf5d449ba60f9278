"""Streams a model through its reference, and decides which of its layers need float32."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ossicle.models.frontends.plain import PlainFrontEnd
from ossicle.models.model import Model
from ossicle.support.errors import CheckError, InputError

if TYPE_CHECKING:
    from ossicle.compiler.calibration import Ranges
    from ossicle.compiler.precision import ReferenceRun, Twins
    from ossicle.compiler.tensor import Array

_EDGE_MARGIN_DB = 6
"""Inputs and outputs may cause a quarter of the error that is allowed."""


def reference_streams(model: Model, samples: list[Array]) -> tuple[list[ReferenceRun], str | None]:
    """The model's own stream as it is and 20 dB quieter, or if it has none the samples.

    If ONNX Runtime cannot run the model, the float interpreter stands in, and the reason comes too.
    """
    import onnx

    from ossicle.compiler.importers.standard_onnx.runtime import NotRunnableError, OnnxReference
    from ossicle.compiler.interpreter import Interpreter
    from ossicle.compiler.precision import ReferenceRun

    graph, reason = model.graph, None
    levels = model.read_streams() or [samples]
    try:
        reference = OnnxReference(onnx.load_from_string(graph.source or b""))
        names = [tensor.name for tensor in graph.inputs]
        runs = [reference.stream(dict(zip(names, inputs, strict=True)), graph.feedback) for inputs in levels]
        expected = [[run[tensor.name].astype(np.float32) for tensor in graph.outputs] for run in runs]
    except NotRunnableError as error:
        with np.errstate(all="ignore"):
            expected, reason = [Interpreter(graph).run(inputs) for inputs in levels], str(error)
    for tensor, values in zip(graph.outputs, expected[0], strict=True):
        if not np.isfinite(values).all():
            raise InputError(f"{model.name}: its output {tensor.name!r} is NaN or infinite on these samples")
    streams = [ReferenceRun(*pair, model.unseen_frames) for pair in zip(levels, expected, strict=True)]
    # Quiet input may lie outside what the model is defined for.
    return streams[:1] + [
        each for each in streams[1:] if all(np.isfinite(v).all() for v in each.expected)
    ], reason


def plan_precision(
    model: Model, quantise: Callable[[Ranges, Collection[str]], Twins], floor_db: float
) -> tuple[Ranges, list[str]]:
    """The ranges to quantise with, and the layers to run in float32."""
    from ossicle.compiler.calibration import calibrate
    from ossicle.compiler.passes.floats import WIDE_INPUTS
    from ossicle.compiler.precision import accuracy_db, best_accuracy_db, choose_precise

    def worst_db(ranges: Ranges) -> float:
        network = quantise(ranges, ())
        return min(accuracy_db(network, stream) for stream in streams)

    streams, ranges = reference_streams(model, model.samples)[0], model.ranges
    assert ranges is not None
    if (found_db := worst_db(ranges)) >= floor_db:
        return ranges, []
    for quiet in streams[1:]:
        seen = [values[: len(values) - quiet.unseen] for values in quiet.inputs]
        with suppress(InputError):  # Some layer is not finite at that level.
            blended = ranges.also_for(calibrate(model.graph, [seen if len(seen[0]) else quiet.inputs]))
            ranges = blended if worst_db(blended) > found_db else ranges

    def with_wide_inputs(ranges: Ranges, names: Collection[str]) -> Twins:
        return quantise(ranges, [WIDE_INPUTS, *names])

    def edges_db(network: Twins) -> float:
        return min(best_accuracy_db(network, stream) for stream in streams)

    is_tight = model.activation_bits == 16 and edges_db(quantise(ranges, ())) < floor_db + _EDGE_MARGIN_DB
    ranges = ranges.with_finer_edges(model.graph) if is_tight else ranges
    try:
        # The other front ends can only write int16.
        if not is_tight or not isinstance(model.front_end, PlainFrontEnd | None):
            return ranges, choose_precise(partial(quantise, ranges), streams, floor_db)
        if edges_db(quantise(ranges, ())) >= floor_db:
            with suppress(CheckError):
                return ranges, choose_precise(partial(quantise, ranges), streams, floor_db)
        return ranges, [WIDE_INPUTS, *choose_precise(partial(with_wide_inputs, ranges), streams, floor_db)]
    except CheckError as error:
        raise CheckError(f"{model.name}: {error}") from error
