"""Writes a lowered and planned graph as C."""

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ossicle.compiler.graph import Graph, Operator
from ossicle.compiler.kernel import Buffer, Constant, Function, Kernel, c_type, render
from ossicle.compiler.memory_plan import MemoryPlan
from ossicle.compiler.tensor import Array, Tensor
from ossicle.support.errors import InputError
from ossicle.support.includes import included_headers
from ossicle.support.paths import FIRMWARE

_PREFIX = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_LINE_WIDTH = 106


def check_prefix(prefix: str) -> None:
    if not _PREFIX.fullmatch(prefix):
        raise InputError(
            f"the prefix {prefix!r} must be a letter, then up to 39 letters, digits or underscores"
        )


def prefixed(template: Path, prefix: str) -> str:
    """The name of the file that a template makes. A leading "model" stands for the prefix."""
    return re.sub("^model", prefix, template.with_suffix("").as_posix())


def comment_text(text: str) -> str:
    """A user's name cut down to what cannot end a C comment, continue a line or form a trigraph."""
    return re.sub(r"[^A-Za-z0-9_.:;,/ -]", "_", text)[-80:]


def array_text(values: Array) -> str:
    """The lines between an initialiser's braces."""
    if values.dtype == np.float32:
        words = [f"{value!r}f" for value in values.ravel().tolist()]
    else:
        words = [str(value) for value in values.ravel().tolist()]
    per_line = max(1, _LINE_WIDTH // (max(map(len, words)) + 2))
    return "\n".join(
        f"    {', '.join(words[start : start + per_line])}," for start in range(0, len(words), per_line)
    )


class _Pointer(NamedTuple):
    declaration: str
    value: str


@dataclass
class _Layer:
    function: str
    title: str
    fast_code: bool
    pointers: list[_Pointer]
    body: str
    is_shared: bool = False
    """Other layers call the same function, so the pointers are its parameters."""


@dataclass
class _Program:
    """What the layers share, each thing once."""

    plan: MemoryPlan
    layers: list[_Layer] = field(default_factory=list)
    definitions: dict[object, _Layer] = field(default_factory=dict)
    """The first layer to have each function."""
    arrays: dict[tuple[str, bytes], tuple[str, Array]] = field(default_factory=dict)
    copies: dict[str, Buffer] = field(default_factory=dict)
    state: dict[Buffer, str] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    includes: dict[str, None] = field(default_factory=lambda: {"ossicle_arithmetic.h": None})

    @property
    def float_state(self) -> dict[Buffer, str]:
        return {buffer: member for buffer, member in self.state.items() if buffer.dtype == np.float32}

    def add_layer(self, step: int, node: Operator, kernel: Kernel) -> None:
        label = f"layer{len(self.layers)}"
        words = set(re.findall(r"\w+", re.sub(r"/\*.*?\*/", "", kernel.body, flags=re.DOTALL)))
        pointers = []
        for index, tensor in enumerate(node.inputs):
            if (name := f"input{index}") in words:
                qualifier = "" if index in kernel.margins else "const "
                pointers.append(self._tensor_pointer(qualifier + tensor.c_type, name, tensor, label))
        if "output" in words:
            pointers.append(self._tensor_pointer(node.output.c_type, "output", node.output, label))
        for constant in kernel.constants:
            if constant.name in words:
                pointers.append(self._constant_pointer(constant, label))
        for buffer in kernel.state:
            member = self.state.setdefault(buffer, f"{label}_{buffer.name}")
            if buffer.name in words:
                pointers.append(_Pointer(f"{c_type(buffer.dtype)} *{buffer.name}", f"net->state.{member}"))
        for buffer in kernel.scratch:
            if buffer.name in words:
                pointers.append(
                    _arena_pointer(c_type(buffer.dtype), buffer.name, self.plan.scratch[step, buffer.name])
                )
        for function in kernel.functions:
            self._add_function(function)
        self.includes |= dict.fromkeys(kernel.includes)
        shapes = ", ".join(_shape_text(tensor) for tensor in node.inputs)
        title = f"{comment_text(node.name)}: {node.kind}, {shapes} to {_shape_text(node.output)}"
        body = textwrap.indent(kernel.body.strip("\n"), "    ")
        layer = _Layer(f"{label}_{node.kind.lower()}", title, kernel.fast_code, pointers, body)
        code = body, kernel.fast_code, *(pointer.declaration for pointer in pointers)
        first = self.definitions.setdefault(code if kernel.is_worth_sharing else label, layer)
        if first is not layer:
            layer.function, layer.is_shared, first.is_shared = first.function, True, True
        self.layers.append(layer)

    def _add_function(self, function: Function) -> None:
        known = self.functions.setdefault(function.name, function)
        assert known.source == function.source, f"two different functions are named {function.name}"

    def _array_name(self, name: str, values: Array) -> str:
        return self.arrays.setdefault((values.dtype.name, values.tobytes()), (name, values))[0]

    def _tensor_pointer(self, element: str, name: str, tensor: Tensor, label: str) -> _Pointer:
        if tensor.constant is None:
            return _arena_pointer(element, name, self.plan.tensors[tensor])
        source = self._array_name(f"{label}_{name}", tensor.constant.astype(tensor.dtype))
        return _Pointer(f"{element} *{name}", source)

    def _constant_pointer(self, constant: Constant, label: str) -> _Pointer:
        name = f"{label}_{constant.name}"
        source = self._array_name(name, constant.values)
        if constant.in_ram:
            buffer = self.copies.setdefault(source, Buffer(name, constant.values.dtype, constant.values.size))
            source = f"net->copies.{buffer.name}"
        return _Pointer(f"const {c_type(constant.values.dtype)} *{constant.name}", source)


def running_steps(graph: Graph, plan: MemoryPlan) -> list[int]:
    """Indices of the nodes that have code. These are the layers that OSSICLE_LAYER_DONE counts."""
    return [step for step, node in enumerate(graph.nodes) if node not in plan.views]


def emit_network(graph: Graph, kernels: list[Kernel], plan: MemoryPlan, prefix: str) -> dict[str, str]:
    """File names and their text, with every header of ours that they need."""
    program = _Program(plan)
    for step in running_steps(graph, plan):
        program.add_layer(step, graph.nodes[step], kernels[step])
    files = {
        prefixed(Path(template.name), prefix): render(
            template.name,
            prefix=prefix,
            graph=graph,
            program=program,
            array_text=array_text,
            comment_text=comment_text,
            indices_by_name=_indices_by_name,
        )
        for template in sorted((FIRMWARE / "network").glob("model_*.j2"))
    }
    headers = included_headers(files.values(), [FIRMWARE / "include"])
    return files | {path.name: text for path, text in headers.items()}


def _indices_by_name(tensors: list[Tensor]) -> dict[str, int]:
    """The model's own names, fit for a macro. Two that would be spelled alike are both left out."""
    names = [
        "_".join(re.findall(r"[A-Za-z0-9]+", tensor.name)).upper()[-60:].lstrip("_") for tensor in tensors
    ]
    return {name: index for index, name in enumerate(names) if name and names.count(name) == 1}


def _arena_pointer(element: str, name: str, offset: int) -> _Pointer:
    return _Pointer(f"{element} *{name}", f"({element} *)(net->arena + {offset})")


def _shape_text(tensor: Tensor) -> str:
    return "x".join(map(str, tensor.shape))
