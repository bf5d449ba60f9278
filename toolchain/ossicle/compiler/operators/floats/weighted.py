"""Convolutions and recurrent layers in float32, weights and all."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ossicle.compiler.graph import Observer, State
from ossicle.compiler.kernel import Buffer, Constant, Function, Kernel, aligned, render
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.floats import exponentials
from ossicle.compiler.operators.floats.exponentials import sigmoid, tanh
from ossicle.compiler.operators.floats.layer import FloatLayer, clamped
from ossicle.compiler.operators.floats.pointwise import FloatFunction
from ossicle.compiler.operators.recurrent import Lstm, Recurrent
from ossicle.compiler.operators.time_conv import TimeConv
from ossicle.compiler.tensor import Array

_BLOCK = 4
_FEW_SUMS = 1024


def _rows(weight: Array, bias: Array) -> Array:
    """For each output its bias, and then its weights."""
    return np.hstack([bias[:, None], weight.reshape(len(weight), -1)]).astype(np.float32)


def _product(rows: Array, vectors: Array) -> Array:
    """Vectors are [count, outputs or 1, depth]. Each sum starts at its bias, and takes its terms in turn."""
    if len(vectors) * len(rows) < _FEW_SUMS:
        terms = vectors * rows[:, 1:]
        terms[..., 0] += rows[:, 0]
        return np.asarray(np.add.accumulate(terms, axis=-1)[..., -1])
    sums = np.tile(rows[:, 0], (len(vectors), 1))
    for index in range(vectors.shape[-1]):
        sums += vectors[..., index] * rows[:, 1 + index]
    return sums


def _in_blocks(name: str, rows: Array, reads: int) -> Constant:
    padded = np.pad(rows, ((0, -len(rows) % _BLOCK), (0, 0)))
    return Constant(name, padded.reshape(-1, _BLOCK, rows.shape[1]).swapaxes(1, 2).copy(), reads)


def _product_in_c() -> Function:
    return Function("float_product", render("float/product.c"), code_bytes=1024)


def _with_filter(kernel: Kernel, node: Conv | TimeConv) -> Kernel:
    rows, reads = _rows(node.weight, node.bias), node.output.size // len(node.weight)
    if node.depthwise:
        kernel.constants.append(Constant("weight", rows, reads))
    else:
        kernel.constants.append(_in_blocks("weight", rows, reads))
        kernel.scratch.append(Buffer("sums", np.float32, aligned(len(rows), _BLOCK)))
        kernel.functions.append(_product_in_c())
    return kernel


@dataclass(eq=False, kw_only=True)
class FloatConv(FloatLayer[Conv]):
    code_bytes: ClassVar[int] = 640

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        node = self.meaning
        windows = np.stack(list(node.taps(inputs, np.float32)), axis=1)
        vectors = windows.swapaxes(1, 2) if node.depthwise else windows.reshape(len(windows), 1, -1)
        return np.asarray(np.clip(_product(_rows(node.weight, node.bias), vectors), *node.clamp))

    def portable_kernel(self) -> Kernel:
        node = self.meaning
        gathers = len(self.inputs) > 1 or not (node.is_pointwise or node.is_affine)
        kernel = self._kernel("conv", gathers=gathers, result=clamped("value", node.clamp))
        if gathers:
            kernel.includes.append("ossicle_tflite.h")
            kernel.scratch = [
                Buffer("gathered", np.float32, node.weight[0, ..., 0].size * node.input_channels)
            ]
        return _with_filter(kernel, node)


@dataclass(eq=False, kw_only=True)
class FloatTimeConv(FloatLayer[TimeConv]):
    code_bytes: ClassVar[int] = 640

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        node = self.meaning
        windows = node.windows(inputs[0], state)
        vectors = windows.reshape(-1, len(node.weight) if node.depthwise else 1, windows.shape[-1])
        return FloatFunction.of(node.activation, {})(_product(_rows(node.weight, node.bias), vectors))

    def portable_kernel(self) -> Kernel:
        node = self.meaning
        kernel = self._kernel("time_conv", result=FloatFunction.of(node.activation, {}).in_c)
        kernel.state = [Buffer("windows", np.float32, self.inputs[0].size * node.taps)]
        kernel.functions = [exponentials.in_c()]
        return _with_filter(kernel, node)


@dataclass(eq=False, kw_only=True)
class FloatRecurrent(FloatLayer[Recurrent]):
    code_bytes: ClassVar[int] = 1600

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        node, units = self.meaning, self.output.channels
        inward, around = _rows(node.weight_ih, node.bias_ih), _rows(node.weight_hh, node.bias_hh)

        def project(vectors: Array) -> Array:
            return _product(inward, vectors.reshape(-1, 1, vectors.shape[-1])).reshape(*vectors.shape[:2], -1)

        def step(fresh: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
            recalled = _product(around, hidden[:, None])
            sums = (fresh + recalled).reshape(len(hidden), -1, units).swapaxes(0, 1)
            if isinstance(node, Lstm):
                admit, keep, _, show = sigmoid(sums)
                cell = np.clip(keep * cell + admit * tanh(sums[2]), -node.cell_limit, node.cell_limit)
                return show * tanh(cell), cell
            reset, keep = sigmoid(sums[:2])
            candidate = tanh(fresh[:, 2 * units :] + reset * recalled[:, 2 * units :])
            return candidate + keep * (hidden - candidate), cell

        return node.run_steps(inputs[0], state, project, step)

    def portable_kernel(self) -> Kernel:
        node, positions, kernel = self.meaning, self.output.positions, self._kernel("recurrent")
        kernel.constants = [
            _in_blocks("weight_ih", _rows(node.weight_ih, node.bias_ih), positions),
            _in_blocks("weight_hh", _rows(node.weight_hh, node.bias_hh), positions),
        ]
        rows, kept = (
            aligned(len(node.weight_ih), _BLOCK),
            self.output.size if node.axis == "time" else node.units,
        )
        kernel.scratch = [Buffer("fresh", np.float32, rows), Buffer("recalled", np.float32, rows)]
        memory = [Buffer(name, np.float32, kept) for name in ("hiddens", "cells")[: 1 + node.has_cell]]
        (kernel.state if node.remembers else kernel.scratch).extend(memory)
        kernel.functions = [_product_in_c(), exponentials.in_c()]
        return kernel
