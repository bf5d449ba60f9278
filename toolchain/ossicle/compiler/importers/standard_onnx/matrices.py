"""Converters for matrix products, and for the transforms that are made of them."""

import math
import string

import numpy as np

from ossicle.compiler.importers.geometry import checked_shape
from ossicle.compiler.importers.standard_onnx.arithmetic import broadcast, constant, plus, reduced
from ossicle.compiler.importers.standard_onnx.calls import Calls
from ossicle.compiler.importers.standard_onnx.indexing import rearranged
from ossicle.compiler.importers.standard_onnx.limits import RULES
from ossicle.compiler.importers.standard_onnx.values import OnnxBuilder, OnnxNode, OnnxValue
from ossicle.compiler.operators.elementwise import Mul
from ossicle.compiler.operators.matmul import MatMul

_MOST_DENSE_LAYERS = 32
_LARGEST_RADIX = 8


@RULES.converts("Gemm MatMul")
def matrix_product(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """With constant matrices on either side, it is dense layers. Two computed ones have 64-bit sums."""
    first, second = (
        _swapped(node.input(side)) if node.argument(name) and node.input(side).rank > 1 else node.input(side)
        for side, name in enumerate(("transA", "transB"))
    )
    rows, columns = first.shape[-2:-1], second.shape[-1:] if second.rank > 1 else ()
    first = first if rows else graph.reshaped(first, (1, *first.shape))
    second = second if columns else graph.reshaped(second, (*second.shape, 1))
    product = _product(graph, first, second, node.argument("alpha", 1.0))
    if not (rows and columns):
        product = graph.reshaped(product, (*product.shape[:-2], *rows, *columns))
    offset, beta = node.optional(2), node.argument("beta", 1.0)
    if offset is None or not beta:
        return product
    scaled = constant(graph, offset.data * beta) if offset.is_constant else graph.affine(offset, beta, 0.0)
    return plus(graph, product, scaled)


def _swapped(value: OnnxValue) -> OnnxValue:
    return value.transposed([*range(value.rank - 2), value.rank - 1, value.rank - 2])


def _product(graph: OnnxBuilder, first: OnnxValue, second: OnnxValue, gain: float) -> OnnxValue:
    if first.shape[-1] != second.shape[-2]:
        raise ValueError(f"{list(first.shape)} cannot be multiplied by {list(second.shape)}")
    op, batch = Calls(graph), np.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    (rows, depth), columns = first.shape[-2:], second.shape[-1]
    if first.is_constant and second.is_constant:
        return op.Mul(op.MatMul(first, second), gain)
    if second.is_constant and math.prod(second.shape[:-2]) <= _MOST_DENSE_LAYERS:
        return _dense_layers(op, first, second, gain)
    if first.is_constant and math.prod(first.shape[:-2]) <= _MOST_DENSE_LAYERS:
        return _swapped(_dense_layers(op, _swapped(second), _swapped(first), gain))
    if 1 in (depth, columns):  # As products and sums, a selective scan can be found.
        left = graph.reshaped(first, (*first.shape, 1))
        right = graph.reshaped(second, (*second.shape[:-2], 1, *second.shape[-2:]))
        sums = reduced(graph, broadcast(graph, Mul, [left, right]), [-2], "sum")
        sums = graph.reshaped(sums, (*sums.shape[:-2], sums.shape[-1]))
    else:
        sides = [
            graph.arranged(each if each.shape[:-2] == batch else op.Expand(each, [*batch, 1, 1]))
            for each in map(graph.as_float, (first, _swapped(second)))
        ]
        sums = OnnxValue.of(graph.add(MatMul, sides, [*batch, rows, columns], None, batch=math.prod(batch)))
    return sums if gain == 1 else graph.affine(sums, gain, 0.0)


def _dense_layers(op: Calls, value: OnnxValue, matrices: OnnxValue, gain: float) -> OnnxValue:
    if matrices.rank == 2:
        weight = np.ascontiguousarray(matrices.data.astype(np.float32).T * gain)
        bias = np.zeros(len(weight), np.float32)
        return OnnxValue.of(op.graph.dense(op.graph.arranged(value), weight, bias, None))
    axis = -matrices.rank
    value = op.graph.reshaped(value, (1,) * (matrices.rank - value.rank) + value.shape)
    parts = [
        _dense_layers(
            op,
            op.Slice(value, [index], [index + 1], [axis])
            if 1 < value.shape[axis] == len(matrices.data)
            else value,
            op.value(matrix),
            gain,
        )
        for index, matrix in enumerate(matrices.data)
    ]
    return op.Concat(*parts, axis=axis)


@RULES.converts("Einsum")
def einsum(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Sums and matrix products, from left to right."""
    op, values = Calls(graph), list(map(node.input, range(len(node.inputs))))
    terms, wanted = _labels(node.argument("equation").replace(" ", ""), [each.rank for each in values])
    sizes = {
        label: np.broadcast_shapes(
            *(
                (v.shape[axis],)
                for v, term in zip(values, terms, strict=True)
                for axis, own in enumerate(term)
                if own == label
            )
        )[0]
        for label in set("".join(terms))
    }

    def only(value: OnnxValue, term: str, needed: str) -> tuple[OnnxValue, str]:
        """Its diagonals, summed over what nothing else needs. Axes of size one go."""
        once = "".join(dict.fromkeys(term))
        if once != term:
            value = rearranged(graph, [value], lambda numbers: np.einsum(f"{term}->{once}", numbers))
        kept = "".join(
            label for label, size in zip(once, value.shape, strict=True) if label in needed and size > 1
        )
        if summed := [axis for axis, label in enumerate(once) if label not in kept and value.shape[axis] > 1]:
            value = op.ReduceSum(value, summed)
        return graph.reshaped(value, [sizes[label] for label in kept]), kept

    def grouped(value: OnnxValue, term: str, *groups: str) -> OnnxValue:
        moved = value.transposed([term.index(label) for label in "".join(groups)])
        return graph.reshaped(moved, [math.prod(sizes[label] for label in group) for group in groups])

    result, held = only(values[0], terms[0], wanted + "".join(terms[1:]))
    for index in range(1, len(values)):
        later = wanted + "".join(terms[index + 1 :])
        value, term = only(values[index], terms[index], later + held)
        result, held = only(result, held, later + term)
        batch, inner = (
            "".join(each for each in held if each in term and (each in later) == stays)
            for stays in (True, False)
        )
        rows, columns = (
            "".join(each for each in own if each not in other) for own, other in ((held, term), (term, held))
        )
        result = op.MatMul(
            grouped(result, held, batch, rows, inner), grouped(value, term, batch, inner, columns)
        )
        held = batch + rows + columns
        result = graph.reshaped(result, [sizes[label] for label in held])
    result = result.transposed([held.index(label) for label in wanted if label in held])
    return graph.reshaped(result, [sizes[label] for label in wanted])


def _labels(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """A letter for every axis of each operand, and of the result."""
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    spans = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(each for each in string.ascii_letters if each not in equation)[: max(spans)]
    if not arrow:
        right = "..." + "".join(sorted(each for each in left if each.isalpha() and left.count(each) == 1))
    terms = [term.replace("...", spare[len(spare) - span :]) for term, span in zip(terms, spans, strict=True)]
    wanted = right.replace("...", spare)
    np.einsum_path(f"{','.join(terms)}->{wanted}", *(np.empty([1] * rank) for rank in ranks), optimize=False)
    return terms, wanted


@RULES.converts("Det")
def determinant(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """Matrix products in float32, with no division."""
    op, matrix, first = Calls(graph), node.input(), len(graph.nodes)
    size, result = matrix.shape[-1], matrix
    above, diagonal = np.triu(np.ones((size, size)), 1), np.eye(size)
    for _ in range(size - 1):  # Bird's method.
        later = op.MatMul(above, op.ReduceSum(op.Mul(result, diagonal), [-1]))
        result = op.MatMul(op.Sub(op.Mul(result, above), op.Mul(later, diagonal)), matrix)
    result = op.Mul(op.Slice(result, [0, 0], [1, 1], [-2, -1]), (-1) ** (size - 1))
    graph.keep_in_float32(first)
    return graph.reshaped(result, matrix.shape[:-2])


@RULES.converts("DFT STFT")
def fourier(graph: OnnxBuilder, node: OnnxNode) -> OnnxValue:
    """A fast transform made of small dense layers, in float32. Lengths, steps and axes must be constant."""
    op, value, first = Calls(graph), node.input(), len(graph.nodes)
    if node.operator == "STFT":
        window, step = node.optional(2), int(node.input(1).data.item())
        length = int(
            np.ravel(node.argument("frame_length", window.shape if window else value.shape[1], 3))[0]
        )
        count, _ = checked_shape([(value.shape[1] - length) // step + 1, length])
        value = op.Reshape(value, [*value.shape[:2], -1])
        value = op.Gather(value, np.arange(count)[:, None] * step + np.arange(length), axis=1)
        value = op.Mul(value, op.Reshape(window, [length, 1])) if window else value
        result = op.DFT(value, onesided=node.argument("onesided", 1))
    else:
        axis = range(value.rank - 1)[(a := node.argument("axis", -2 if node.opset >= 20 else 1, 2)) + (a < 0)]
        order = [*(each for each in range(value.rank - 1) if each != axis), axis, value.rank - 1]
        rows = op.Reshape(value.transposed(order), [-1, value.shape[axis], value.shape[-1]])
        result = _transform_rows(op, node, rows)
        result = graph.reshaped(result, [*(value.shape[each] for each in order[:-2]), *result.shape[1:]])
        result = result.transposed(np.argsort(order).tolist())
    graph.keep_in_float32(first)
    return result


def _transform_rows(op: Calls, node: OnnxNode, rows: OnnxValue) -> OnnxValue:
    is_inverse, is_half, given = node.argument("inverse"), node.argument("onesided"), rows.shape[1]
    to_real = is_inverse and is_half
    (length,) = checked_shape(np.ravel(node.argument("dft_length", 2 * given - 2 if to_real else given, 1)))
    kept = length // 2 + 1 if to_real else length
    rows = op.Pad(op.Slice(rows, [0], [kept], [1]), [0, 0, 0, 0, length - min(given, kept), 0])
    if to_real:  # Each bin that has a mirror image counts twice, and the imaginary parts cancel.
        rows = op.Mul(rows, np.where(2 * np.arange(length) % length, 2.0, 1.0)[:, None])
    result = _fast_transform(op, rows, 1 if is_inverse else -1)
    result = op.Mul(result, 1 / length) if is_inverse else result
    return (
        op.Slice(result, [0], [1 if to_real else length // 2 + 1], [2 if to_real else 1])
        if is_half
        else result
    )


def _fast_transform(op: Calls, rows: OnnxValue, sign: int) -> OnnxValue:
    """Cooley and Tukey's, from [rows, length, 1 or 2] to [rows, length, 2]."""
    count, length, parts = rows.shape
    factors = [each for each in range(2, length + 1) if not length % each] or [1]
    radix = max(each for each in factors if each <= max(_LARGEST_RADIX, factors[0]))
    rest, _ = length // radix, checked_shape([radix, radix, 4])

    def turns(first: int, second: int, period: int) -> list[np.ndarray]:
        angles = sign * 2 * np.pi / period * np.outer(np.arange(first), np.arange(second))
        cosine, sine = np.cos(angles), np.sin(angles)
        return [np.stack([cosine, sine], -1), np.stack([-sine, cosine], -1)]

    columns = op.Reshape(
        op.Reshape(rows, [count, radix, rest, parts]).transposed([0, 2, 1, 3]), [count * rest, -1]
    )
    matrix = np.stack(turns(radix, radix, radix)[:parts], 1).reshape(radix * parts, -1)
    mixed = op.Reshape(op.MatMul(columns, matrix), [count, rest, radix, 2])
    if rest == 1:
        return op.Reshape(mixed, [count, length, 2])
    real, imaginary = (
        op.Mul(op.Slice(mixed, [i], [i + 1], [3]), t) for i, t in enumerate(turns(rest, radix, length))
    )
    turned = op.Reshape(op.Add(real, imaginary).transposed([0, 2, 1, 3]), [count * radix, rest, 2])
    result = op.Reshape(_fast_transform(op, turned, sign), [count, radix, rest, 2])
    return op.Reshape(result.transposed([0, 2, 1, 3]), [count, length, 2])
