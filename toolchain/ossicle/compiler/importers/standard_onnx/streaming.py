"""Gives a model that was exported for whole clips the state that it needs to run a frame at a time."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from ossicle.compiler.importers.geometry import reach_of
from ossicle.compiler.importers.standard_onnx.open_sizes import OpenClip
from ossicle.compiler.importers.standard_onnx.reading import attributes_of, opset_of
from ossicle.compiler.importers.standard_onnx.runtime import OnnxReference
from ossicle.compiler.tensor import Array

_RECURRENT_STATES = {"RNN": 1, "GRU": 1, "LSTM": 2}
_FIRST_STATE = 5
_WITH_MEMORY = ("Concat", "Conv", "ConvTranspose", "CumSum", "Pad", *_RECURRENT_STATES)


def with_state(model: onnx.ModelProto, clip: OpenClip) -> tuple[onnx.ModelProto, dict[str, str]]:
    """A copy in which padding before the clip is a cache, and recurrences go on from the call before.

    It comes with its new state pairs. Only a model that is causal gives the same results like this.
    """
    nodes = [node for node in model.graph.node if node.op_type in _WITH_MEMORY]
    operands = [name for node in nodes for name in node.input if name]
    reference = OnnxReference(model, operands)
    short, long = (reference.call(feeds) | feeds for feeds in (clip.feeds(1), clip.feeds()))
    edited = _Edits(model)
    for original in model.graph.node:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        if node.op_type in _WITH_MEMORY:
            signal = node.input[-1 if node.op_type == "Concat" else 0]
            shape = short[signal].shape
            times = np.flatnonzero(np.not_equal(shape, long[signal].shape)).tolist()
            if node.op_type in _RECURRENT_STATES:
                if times == [0]:
                    edited.carry(node, shape[1])
            elif len(times) == 1 and node.op_type == "CumSum":
                edited.carry_sum(node, times[0], short)
            elif len(times) == 1 and node.op_type == "Concat":
                edited.cache_zeros(node, times[0], shape, short, long)
            elif len(times) == 1:
                edited.cache_padding(node, times[0], shape, short)
        edited.model.graph.node.append(node)
    edited.model.graph.node.extend(edited.copies)
    return edited.model, edited.pairs


class _Edits:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        del self.model.graph.node[:]
        self.pairs: dict[str, str] = {}
        self.copies: list[onnx.NodeProto] = []
        self._fed = {declared.name for declared in model.graph.input}

    def carry(self, node: onnx.NodeProto, batch: int) -> None:
        count, units = _RECURRENT_STATES[node.op_type], attributes_of(node).get("hidden_size", 0)
        node.input.extend([""] * (_FIRST_STATE + count - len(node.input)))
        node.output.extend([""] * (1 + count - len(node.output)))
        for index in range(count):
            if node.input[_FIRST_STATE + index] not in self._fed:
                written = node.output[1 + index] or self._name("last")
                node.output[1 + index] = written
                node.input[_FIRST_STATE + index] = self._state((1, batch, units), written)

    def carry_sum(self, node: onnx.NodeProto, axis: int, values: dict[str, Array]) -> None:
        source = values[node.input[0]]
        if values[node.input[1]].item() % source.ndim == axis and source.dtype == np.float32:
            total = self._state(source.shape, node.output[0])
            node.CopyFrom(helper.make_node("Add", [total, node.input[0]], node.output, node.name))

    def cache_zeros(
        self, node: onnx.NodeProto, axis: int, shape: Sequence[int], *runs: dict[str, Array]
    ) -> None:
        """Zeros that are joined on before the clip are padding."""
        short, long = (values[node.input[0]] for values in runs)
        is_padding = (
            short.shape == long.shape and long.size and not long.any() and node.input[0] not in self._fed
        )
        if is_padding and len(node.input) == 2 and attributes_of(node)["axis"] % len(shape) == axis:
            node.input[:] = [self._with_cache(node.input[1], axis, shape, short.shape[axis])]

    def cache_padding(
        self, node: onnx.NodeProto, axis: int, shape: Sequence[int], values: dict[str, Array]
    ) -> None:
        """The node pads nothing before the start of `axis`, and reads earlier frames there instead."""
        attribute = next((item for item in node.attribute if item.name == "pads"), None)
        if node.op_type == "ConvTranspose":
            # Its frames spill into later ones, as far as its padding does not cut that off.
            rank, options = len(shape) - 2, attributes_of(node)
            reach = reach_of(values[node.input[1]].shape[2:], options.get("dilations", [1] * rank))[axis - 2]
            if axis < 2 or options.get("strides", [1] * rank)[axis - 2] > 1 or reach == 1:
                return
            attribute = attribute or node.attribute.add(
                name="pads", ints=[0] * 2 * rank, type=onnx.AttributeProto.INTS
            )
            if (width := reach - 1 - attribute.ints[axis - 2]) < 1:
                return
            attribute.ints[axis - 2] += width
        elif attribute:
            place = axis - 2 * (node.op_type == "Conv")
            if place < 0 or attribute.ints[place] < 1:
                return
            width, attribute.ints[place] = attribute.ints[place], 0
        elif node.op_type == "Pad":
            pads = values[node.input[1]].copy()
            axes = (values[node.input[3]] % len(shape)).tolist() if any(node.input[3:]) else range(len(shape))
            if axis not in axes or pads[axes.index(axis)] < 1:
                return
            width, pads[axes.index(axis)] = int(pads[axes.index(axis)]), 0
            node.input[1] = self._constant(pads)
        else:
            return
        node.input[0] = self._with_cache(node.input[0], axis, shape, width)

    def _with_cache(self, source: str, axis: int, shape: Sequence[int], width: int) -> str:
        """So many earlier frames, and then the source's."""
        joined, kept = self._name("frames"), self._name("kept")
        cache = self._state([*shape[:axis], width, *shape[axis + 1 :]], kept)
        span = {"starts": [shape[axis]], "ends": [shape[axis] + width], "axes": [axis]}
        if opset_of(self.model) < 10:
            last = helper.make_node("Slice", [joined], [kept], None, None, None, None, **span)
        else:
            last = helper.make_node(
                "Slice", [joined, *(self._constant(np.array(v)) for v in span.values())], [kept]
            )
        self.model.graph.node.extend([helper.make_node("Concat", [cache, source], [joined], axis=axis), last])
        return joined

    def _state(self, shape: Sequence[int], written: str) -> str:
        name, graph = self._name("state"), self.model.graph
        graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        # Under a name of its own, since the model may give the same values as a result.
        output = self._name("next")
        self.copies.append(helper.make_node("Identity", [written], [output]))
        graph.output.append(helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, shape))
        self.pairs[name] = output
        return name

    def _constant(self, values: Array) -> str:
        name = self._name(f"constant{len(self.model.graph.initializer)}")
        self.model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.int64), name))
        return name

    def _name(self, role: str) -> str:
        return f"stream{len(self.pairs)}.{role}"
