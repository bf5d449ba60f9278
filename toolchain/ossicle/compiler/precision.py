"""How near a quantised network stays to its source over a stream, and which layers need float32 for that."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ossicle.compiler.graph import Graph
from ossicle.compiler.interpreter import Interpreter, checked_inputs
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.floats import runs_in_float
from ossicle.compiler.operators.recurrent import Recurrent
from ossicle.compiler.passes.bounds import ranges_to_hold
from ossicle.compiler.passes.fine_weights import FINE_WEIGHTS
from ossicle.compiler.tensor import Array, Tensor
from ossicle.support.errors import CheckError

CEILING_DB = 120.0
FAINTEST_SHARE = 1 / 32
"""A bounded output counts as at least this share of its bound: nobody needs the digits of a probability
that is near zero."""

_MOST_SECOND_THOUGHTS, _WORTHWHILE_SHARE = 6, 0.03
# In values that NumPy handles: what a call costs besides, and what ranking the layers may take.
_CALL_WORK, _MOST_WORK, _FEWEST_FRAMES = 2_000, 500_000_000, 24
_TINY = 1e-30


class Twins(NamedTuple):
    """A network after its rewrites, before and after quantisation."""

    exact: Graph
    quantised: Graph


@dataclass(frozen=True)
class ReferenceRun:
    """Consecutive frames of each input from a reset, and what the source model gives for them."""

    inputs: list[Array]
    expected: list[Array]
    unseen: int = 0
    """So many frames at its end were not used for ranges."""


def accuracy_db(network: Twins, stream: ReferenceRun) -> float:
    """Signal to error on the worst output. The error is that of the unseen frames, if theirs is greater."""
    shares = _error_shares(network, stream)
    worst = max(shares.mean(axis=1).max(), shares[:, -stream.unseen :].mean(axis=1).max())
    return min(-10 * math.log10(worst + _TINY), CEILING_DB)


def best_accuracy_db(network: Twins, stream: ReferenceRun) -> float:
    """What the integer inputs and outputs leave, if no layer between them rounds."""
    exact, graph = network
    found = _rounded(graph.outputs, Interpreter(exact).run(_rounded(graph.inputs, stream.inputs)))
    wanted = Interpreter(exact).run(stream.inputs)
    return -10 * math.log10(_share(found, wanted, _signal_powers(exact, stream)) + _TINY)


def _error_shares(network: Twins, stream: ReferenceRun) -> Array:
    """By output and frame, the error's power against the signal's over the whole stream."""
    graph = network.quantised
    inputs = [tensor.format.quantise(each) for tensor, each in zip(graph.inputs, stream.inputs, strict=True)]
    results = zip(graph.outputs, Interpreter(graph).run(inputs), stream.expected, strict=True)
    errors = [
        (tensor.real(steps) - wanted.reshape(steps.shape)).reshape(len(steps), -1)
        for tensor, steps, wanted in results
    ]
    powers = np.array([np.square(each, dtype=np.float64).mean(axis=1) for each in errors])
    return np.asarray(powers / _signal_powers(network.exact, stream)[:, None])


def _signal_powers(exact: Graph, stream: ReferenceRun) -> Array:
    bounds = ranges_to_hold(exact)
    least = [(FAINTEST_SHARE * bounds[each].peak) ** 2 if each in bounds else _TINY for each in exact.outputs]
    return np.maximum(list(map(_power, stream.expected)), least)


def choose_precise(
    quantise: Callable[[Collection[str]], Twins], streams: Sequence[ReferenceRun], floor_db: float
) -> list[str]:
    """A few cheap layers whose precision brings every stream to the floor. `quantise` takes such names."""
    plain = quantise(())
    found = sorted((accuracy_db(plain, stream), index) for index, stream in enumerate(streams))
    order = [streams[index] for _, index in found]
    failing = [streams[index] for ratio, index in found if ratio < floor_db]
    if not failing:
        return []

    @cache
    def is_enough(names: frozenset[str]) -> bool:
        network = quantise(names)
        for index, stream in enumerate(order):
            if accuracy_db(network, stream) < floor_db:
                order.insert(0, order.pop(index))  # It will most likely decide the next trial too.
                return False
        return True

    by_stream = [_harm(plain, stream) for stream in failing]
    harm = {name: sum(each[name] for each in by_stream) for name in by_stream[0]}
    costs = _costs(plain.exact, harm)
    # Where 16-bit weights are the better buy, float32 is only worth what it adds to them.
    gains = dict(harm)
    for name in costs:
        if (fine := name + FINE_WEIGHTS) in costs and harm[fine] / costs[fine] > harm[name] / costs[name]:
            gains[name] -= harm[fine]
    ranked = sorted(costs, key=lambda name: -gains[name] / costs[name])
    too_few, enough = 0, min(max(len(ranked) // 16, 1), len(ranked))
    while not is_enough(frozenset(ranked[:enough])):
        if enough == len(ranked):
            raise CheckError(_shortfall(quantise(ranked), order[0], floor_db))
        too_few, enough = enough, min(2 * enough, len(ranked))
    while enough - too_few > 1 + enough // 8:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(frozenset(ranked[:middle])) else (middle, enough)

    chosen = frozenset(ranked[:enough])
    worthwhile = _WORTHWHILE_SHARE * (plain.exact.macs + sum(costs[name] for name in chosen))
    for name in sorted(ranked[:enough], key=lambda name: -costs[name])[:_MOST_SECOND_THOUGHTS]:
        if costs[name] >= worthwhile and is_enough(chosen - {name}):
            chosen -= {name}
    return [name for name in costs if name in chosen - {each + FINE_WEIGHTS for each in chosen}]


def _costs(exact: Graph, known: Collection[str]) -> dict[str, float]:
    """Roughly, the instructions that each way of raising a layer adds."""
    costs = {}
    for node in filter(runs_in_float, exact.nodes):
        costs[node.name] = 2.0 * node.macs + 16 * node.output.size + 64
        costs[node.name + FINE_WEIGHTS] = 0.1 * node.macs + 0.2 * node.parameters + 16
    return {name: cost for name, cost in costs.items() if name in known}


def _shortfall(network: Twins, stream: ReferenceRun, floor_db: float) -> str:
    harm = {
        f"layer {name!r}": share
        for name, share in _harm(network, stream).items()
        if not name.endswith(FINE_WEIGHTS)
    }
    exact, graph = network
    wanted, powers = Interpreter(exact).run(stream.inputs), _signal_powers(exact, stream)
    harm[f"the {graph.inputs[0].format.bits}-bit input"] = _share(
        Interpreter(exact).run(_rounded(graph.inputs, stream.inputs)), wanted, powers
    )
    given = [each.reshape(like.shape) for each, like in zip(stream.expected, wanted, strict=True)]
    harm["the file's own saturation: are the samples louder than it was quantised for?"] = _share(
        given, wanted, powers
    )
    harm["the 16-bit output"] = _share(_rounded(graph.outputs, wanted), wanted, powers)
    return (
        f"its accuracy is {accuracy_db(network, stream):.1f} dB even with float32 in every layer that can "
        f"have it, where --min-accuracy is {floor_db:g} dB: most is lost in {max(harm, key=harm.__getitem__)}"
    )


def _harm(network: Twins, stream: ReferenceRun) -> dict[str, float]:
    """By name, the share of error that each integer layer would bring to the outputs if it alone rounded.

    With FINE_WEIGHTS after a layer's name, the part of that which comes from its weights.
    """
    exact, graph = network
    twins = {node.output.name: node for node in exact.nodes}
    layers = [
        (node, twin)
        for node in graph.nodes
        if (twin := twins.get(node.output.name)) and node.output.quantisation
        if not node.keeps_format and node.state_owner is node
    ]
    # As many frames as time allows, where the error is greatest.
    work = len(layers) * sum(node.output.size + node.macs // 16 + _CALL_WORK for node in exact.nodes)
    count = min(max(_MOST_WORK // max(work, 1), _FEWEST_FRAMES), len(stream.inputs[0]))
    start = np.convolve(_error_shares(network, stream).sum(axis=0), np.ones(count), "valid").argmax()
    reference, integers, powers = Interpreter(exact), Interpreter(graph), _signal_powers(exact, stream)
    frames = checked_inputs(exact, [each[start : start + count] for each in stream.inputs])
    traced = reference.trace(_rounded(graph.inputs, frames))
    harm = {}
    for node, twin in layers:
        operands = [
            own.format.quantise(traced[each]) for own, each in zip(node.inputs, twin.inputs, strict=True)
        ]
        results = traced[twin.output]
        steps = integers.run_node(node, operands, count) if operands else node.output.format.quantise(results)
        error = node.output.real(steps) - results
        with np.errstate(all="ignore"):
            disturbed = reference.disturbed(traced, twin.output, error)
        found, wanted = ([each[tensor] for tensor in exact.outputs] for each in (disturbed, traced))
        harm[twin.name] = _share(found, wanted, powers)
        if isinstance(twin, Conv):
            reals = [own.real(each) for own, each in zip(node.inputs, operands, strict=True)]
            (best,) = _rounded([node.output], [reference.run_node(twin, reals, count)])
        elif isinstance(node, Recurrent) and not node.narrow:
            best = node.output.real(integers.run_node(replace(node, weight_bits=16), operands, count))
        else:
            continue
        share = 1 - _power(best - results) / (_power(error) + _TINY)
        harm[twin.name + FINE_WEIGHTS] = harm[twin.name] * share
    return harm


def _rounded(tensors: list[Tensor], values: list[Array]) -> list[Array]:
    return [tensor.real(tensor.format.quantise(each)) for tensor, each in zip(tensors, values, strict=True)]


def _share(found: list[Array], wanted: list[Array], powers: Array) -> float:
    errors = np.array([_power(first - second) for first, second in zip(found, wanted, strict=True)])
    return float(np.nan_to_num((errors / powers).sum(), nan=1.0))


def _power(values: Array) -> float:
    return float(np.square(values, dtype=np.float64).mean())
