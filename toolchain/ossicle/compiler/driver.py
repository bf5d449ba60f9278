"""The compiler from end to end: rewrite, quantise, lower, plan, check and emit."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ossicle.compiler.arithmetic import Rounding
from ossicle.compiler.backends import Backend, find_backend
from ossicle.compiler.calibration import Ranges
from ossicle.compiler.emitter import check_prefix, emit_network, running_steps
from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.kernel import Kernel
from ossicle.compiler.memory_plan import MemoryPlan, bytes_in_use, plan_memory
from ossicle.compiler.optimise import Optimise
from ossicle.compiler.passes.concat import read_concats_in_place, share_concat_scales
from ossicle.compiler.passes.dead_channels import remove_dead_channels
from ossicle.compiler.passes.dead_code import remove_dead_nodes
from ossicle.compiler.passes.eight_bits import Trial, plan_eight_bits
from ossicle.compiler.passes.film import raise_film
from ossicle.compiler.passes.fine_weights import refine_weights
from ossicle.compiler.passes.floats import plan_floats
from ossicle.compiler.passes.leaks import fold_leaks, with_their_leaks
from ossicle.compiler.passes.linear import fold_linear_pairs, merge_sibling_heads
from ossicle.compiler.passes.residuals import share_residual_scales
from ossicle.compiler.passes.state import share_state_ranges
from ossicle.compiler.passes.upsampling import fold_upsampling
from ossicle.compiler.plan_checker import check_plan
from ossicle.compiler.precision import Twins
from ossicle.compiler.quantiser import check_accumulators, prefer_type, quantise_graph
from ossicle.compiler.target import Target, default_target
from ossicle.compiler.tensor import NumberType, Tensor
from ossicle.support.errors import InputError


@dataclass(frozen=True)
class CompiledLayer:
    """A node that has code, as it runs after every rewrite."""

    name: str
    operator: str
    macs: int
    weight_bytes: int
    activation_bytes: int
    region: str
    """Where it reads most of its constants: "ram" for a copy in the network's struct, "flash", or "none"."""


@dataclass(frozen=True)
class CompiledNetwork:
    graph: Graph
    """Quantised. The interpreter runs it."""
    float_graph: Graph | None
    """After the rewrites and before quantisation, unless the model came quantised."""
    kernels: list[Kernel]
    backend: str
    prefix: str
    macs: int
    parameters: int
    """This and `macs` are counted on the model as given, before any rewrite."""

    @property
    def inputs(self) -> list[Tensor]:
        return self.graph.inputs

    @property
    def outputs(self) -> list[Tensor]:
        return self.graph.outputs

    @cached_property
    def plan(self) -> MemoryPlan:
        plan = plan_memory(self.graph, self.kernels)
        check_plan(self.graph, self.kernels, plan)
        return plan

    @cached_property
    def files(self) -> dict[str, str]:
        return emit_network(self.graph, self.kernels, self.plan, self.prefix)

    @cached_property
    def layers(self) -> list[CompiledLayer]:
        steps = running_steps(self.graph, self.plan)
        return [_describe(self.graph.nodes[step], self.kernels[step]) for step in steps]

    def portable(self) -> CompiledNetwork:
        """The same arithmetic in plain C, which is the quickest form on a desktop processor."""
        return replace(
            self, kernels=[node.portable_kernel() for node in self.graph.nodes], backend="portable"
        )


def compile_network(
    graph: Graph,
    ranges: Ranges | None,
    *,
    backend: str = "tuned",
    activation_bits: int = 16,
    target: Target | None = None,
    optimise: Optimise | str = Optimise.BALANCED,
    prefix: str = "model",
    precise: Collection[str] = (),
) -> CompiledNetwork:
    """`graph` is left as it was. One that is already quantised needs no ranges, and keeps its arithmetic.

    The layers named in `precise` run in float32, or with FINE_WEIGHTS if the name ends so.
    """
    check_prefix(prefix)
    generator = find_backend(backend)
    if optimise not in list(Optimise):
        raise InputError(f"cannot optimise for {optimise!r}; choose from {', '.join(Optimise)}")
    target, optimise = target or default_target(), Optimise(optimise)
    macs, parameters = graph.macs, graph.parameters
    if graph.is_quantised:
        graph, float_graph = copy.deepcopy(graph), None
        remove_dead_nodes(graph)
        remove_dead_channels(graph)
    else:
        float_graph, graph = quantise_network(
            graph, ranges, backend, activation_bits, target, optimise, precise
        )
    check_accumulators(graph)
    kernels = generator.lower(graph, target, optimise)
    return CompiledNetwork(graph, float_graph, kernels, backend, prefix, macs, parameters)


def quantise_network(
    graph: Graph,
    ranges: Ranges | None,
    backend: str,
    activation_bits: int,
    target: Target,
    optimise: Optimise,
    precise: Collection[str],
) -> Twins:
    """The first half of `compile_network`, for a float graph."""
    generator, graph = find_backend(backend), copy.deepcopy(graph)
    lower = partial(generator.lower, target=target, optimise=optimise)
    remove_dead_nodes(graph)
    if ranges is None:
        raise InputError("a float model needs calibration input to be quantised")
    if activation_bits not in (8, 16):
        raise InputError(f"activations have 8 or 16 bits, not {activation_bits}")
    ranges.attach(graph)
    remove_dead_channels(graph)
    share_state_ranges(graph)
    fold_upsampling(graph)
    fold_linear_pairs(graph)
    every_tensor_int8 = activation_bits == 8 and generator.multiplies_bytes
    if not every_tensor_int8:  # These make tensors share a scale, and int8 has no bits to spare for that.
        raise_film(graph)
        merge_sibling_heads(graph)
        share_residual_scales(graph)
    read_concats_in_place(graph, generator)
    remove_dead_nodes(graph)
    share_concat_scales(graph)
    refine_weights(graph, precise, generator)
    plan_floats(graph, with_their_leaks(graph, precise))
    if every_tensor_int8:
        prefer_type(graph, NumberType.INT8)
    elif activation_bits == 8:
        # Types are planned for one target, so that a model's results are the same on all.
        usual = partial(generator.lower, target=default_target(), optimise=Optimise.BALANCED)
        plan_eight_bits(
            graph, partial(_trial, generator, usual), _trial(generator, lower, graph).makes_copies
        )
    if generator.rounding(16) is Rounding.HIGH_WORD:
        fold_leaks(graph)
    float_graph = copy.deepcopy(graph)
    quantise_graph(graph, generator)
    return Twins(float_graph, graph)


def _trial(generator: Backend, lower: Callable[[Graph], list[Kernel]], graph: Graph) -> Trial:
    graph = copy.deepcopy(graph)
    quantise_graph(graph, generator)
    kernels = lower(graph)
    usage = {
        node.output.name: size for node, size in zip(graph.nodes, bytes_in_use(graph, kernels), strict=True)
    }
    return Trial(usage, any(kernel.fast_code for kernel in kernels))


def _describe(node: Operator, kernel: Kernel) -> CompiledLayer:
    weight_bytes = sum(constant.values.nbytes for constant in kernel.constants)
    copied_bytes = sum(constant.values.nbytes for constant in kernel.constants if constant.in_ram)
    region = "none" if not weight_bytes else "flash" if 2 * copied_bytes < weight_bytes else "ram"
    return CompiledLayer(node.name, node.kind, node.macs, weight_bytes, node.output.nbytes, region)
