"""Builds float graphs for tests: by hand, or at random from a seed."""

import numpy as np

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.activation import Curve
from ossicle.compiler.operators.chunk_max import ChunkMax
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.operators.elementwise import Add, Film
from ossicle.compiler.operators.recurrent import Gru, Lstm
from ossicle.compiler.operators.rms_norm import RmsNorm
from ossicle.compiler.operators.selective_scan import SelectiveScan
from ossicle.compiler.operators.shape import Concat, Reshape
from ossicle.compiler.operators.strided_copy import StridedCopy, Walk
from ossicle.compiler.operators.time_conv import TimeConv
from ossicle.compiler.tensor import Tensor

RELU = (0.0, np.inf)


class Builder:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.inputs, self.nodes = [], []

    def normal(self, *shape, spread=1.0):
        return (spread * self.random.standard_normal(shape)).astype(np.float32)

    def input(self, *shape, name=None):
        self.inputs.append(Tensor(name or f"input{len(self.inputs)}", shape))
        return self.inputs[-1]

    def add(self, operator, inputs, shape, name=None, **attributes):
        output = Tensor(name or f"{operator.__name__.lower()}{len(self.nodes)}", tuple(map(int, shape)))
        self.nodes.append(operator(name=output.name, inputs=list(inputs), output=output, **attributes))
        return output

    def conv(self, x, outputs, size=(1, 1), depthwise=False, **attributes):
        shape = (outputs, *size, 1 if depthwise else x.channels)
        weight = self.normal(*shape, spread=np.prod(shape[1:]) ** -0.5)
        bias = self.normal(outputs, spread=0.3)
        output = self.add(Conv, [x], (), weight=weight, bias=bias, depthwise=depthwise, **attributes)
        output.shape = (*self.nodes[-1].output_size, outputs)[-len(x.shape) :]
        return output

    def upsample(self, x, factor):
        return self.add(
            StridedCopy,
            [x],
            (*x.shape[:-2], x.shape[-2] * factor, x.channels),
            walk=Walk.upsampling(x.shape, factor),
        )

    def concat(self, *parts):
        return self.add(Concat, parts, (*parts[0].shape[:-1], sum(part.channels for part in parts)))

    def slice(self, x, start, stop):
        return self.add(
            StridedCopy, [x], (*x.shape[:-1], stop - start), walk=Walk.channels(x.shape, start, stop)
        )

    def reshape(self, x, *shape):
        return self.add(Reshape, [x], shape)

    def graph(self, *outputs):
        return Graph(self.inputs, list(outputs), self.nodes)

    def signal(self, hops, spread=1.0):
        return [self.normal(hops, *tensor.shape, spread=spread) for tensor in self.inputs]

    def compile(self, *outputs, **options):
        graph = self.graph(*outputs)
        return compile_network(
            graph, calibrate(graph, [self.signal(40)]), **{"backend": "portable"} | options
        )

    def integer_signal(self, compiled, hops):
        """Ordinary hops, then one of full-scale extremes and one of any integers at all."""
        arrays = []
        for tensor, values in zip(compiled.inputs, self.signal(hops), strict=True):
            integers, low, high = tensor.format.quantise(values), tensor.format.low, tensor.format.high
            integers[-2] = self.random.choice([low, high], tensor.shape)
            integers[-1] = self.random.integers(low, high, tensor.shape, endpoint=True)
            arrays.append(integers)
        return arrays


class RandomBuilder(Builder):
    """Grows a graph with skips and branches, from odd sizes."""

    def __init__(self, seed, steps, image=False):
        super().__init__(seed)
        shape = (self.between(2, 6),) * image + (self.pick([1, 2, 5, 8, 13]), self.between(1, 12))
        self.tensors = [self.input(*shape), self.input(*shape[:-1], self.between(1, 4))]
        moves = [name for name in dir(self) if name.startswith("grow_")]
        while len(self.nodes) < steps:
            x = self.tensors[-1] if self.random.random() < 0.8 else self.pick(self.tensors)
            if grown := getattr(self, self.pick(moves))(x):
                self.tensors.append(grown)
        read = {tensor for node in self.nodes for tensor in node.inputs}
        self.outputs = [node.output for node in self.nodes if node.output not in read]

    def between(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def clamp(self):
        return self.pick([RELU, (-np.inf, np.inf), (0.0, 1.5)])

    def window(self, x):
        """A random geometry that leaves at least one output."""
        size, stride, dilation, padding = [], [], [], []
        for axis, extent in enumerate(x.image_shape[:2]):
            flat = axis == 0 and len(x.shape) == 2
            size.append(1 if flat else self.between(1, 5 - 2 * (len(x.shape) == 3)))
            stride.append(1 if flat else self.pick([1, 1, 2, 3]))
            dilation.append(1 if flat else self.pick([1, 1, 1, 2]))
            reach = (size[-1] - 1) * dilation[-1] + 1
            before = self.between(0, reach - 1)
            padding += [before, max(self.between(0, reach - 1), reach - extent - before)]
        return {"size": size, "stride": tuple(stride), "dilation": tuple(dilation), "padding": tuple(padding)}

    def grow_conv(self, x):
        return self.conv(x, self.between(1, 21), clamp=self.clamp(), **self.window(x))

    def grow_pointwise(self, x):
        return self.conv(x, self.between(1, 39), clamp=self.clamp())

    def grow_depthwise(self, x):
        outputs = x.channels * self.pick([1, 1, 2, 3] if x.channels < 16 else [1])
        return self.conv(x, outputs, depthwise=True, clamp=self.clamp(), **self.window(x))

    def grow_upsample(self, x):
        if x.positions > 16:
            return None
        wide, taps = self.upsample(x, self.between(2, 3)), self.pick([0, 1, 3, 5])
        if not taps:
            return wide
        return self.conv(wide, self.between(1, 9), (1, taps), padding=(0, 0, taps // 2, taps // 2))

    def grow_concat(self, x):
        partner = self.pick([tensor for tensor in self.tensors if tensor.shape[:-1] == x.shape[:-1]])
        joined = self.concat(x, partner)
        return self.pick([lambda x: x, self.grow_pointwise, self.grow_conv])(joined)

    def grow_slice(self, x):
        start = self.pick([0, 4, self.between(0, x.channels - 1)]) % x.channels
        return self.slice(x, start, self.between(start + 1, x.channels))

    def grow_reshape(self, x):
        positions = self.pick([count for count in (1, 1, 2, 3, 4, 8) if x.size % count == 0])
        return self.reshape(x, positions, x.size // positions) if x.size <= 128 * positions else None


class StreamingBuilder(RandomBuilder):
    """Adds the fused operators, most of which keep state."""

    def partner(self, x):
        """A tensor with x's shape, or with one position to broadcast."""
        matches = [tensor for tensor in self.tensors if tensor.shape in (x.shape, (1, x.channels))]
        return self.pick([*matches, self.conv(x, x.channels)])

    def recurrent(self, operator, gates, x, **attributes):
        units = self.between(1, 13)
        rows = gates * units
        weights = {
            "weight_ih": self.normal(rows, x.channels, spread=x.channels**-0.5),
            "weight_hh": self.normal(rows, units, spread=0.5 * units**-0.5),
            "bias_ih": self.normal(rows, spread=0.3),
            "bias_hh": self.normal(rows, spread=0.3),
        }
        weights["weight_bits"] = 16 if units % 3 == 0 else 8
        return self.add(operator, [x], (x.positions, units), **weights, **attributes)

    def grow_add(self, x):
        return self.add(Add, [x, self.partner(x)], x.shape, clamp=self.clamp())

    def grow_film(self, x):
        return self.add(Film, [x, self.partner(x), self.partner(x)], x.shape)

    def grow_activation(self, x):
        return self.add(Curve, [x], x.shape, function=self.pick(["sigmoid", "tanh", "silu"]))

    def grow_norm(self, x):
        return self.add(RmsNorm, [x], x.shape, weight=self.normal(x.channels), epsilon=1e-5)

    def grow_gru(self, x):
        return self.recurrent(Gru, 3, x, axis=self.pick(["time", "positions"]))

    def grow_time_conv(self, x):
        depthwise = self.pick([False, True])
        outputs = x.channels if depthwise else self.between(1, 13)
        weight = self.normal(outputs, self.between(2, 4), 1 if depthwise else x.channels, spread=0.3)
        attributes = {"depthwise": depthwise, "activation": self.pick(["none", "relu", "silu"])}
        return self.add(
            TimeConv, [x], (x.positions, outputs), weight=weight, bias=self.normal(outputs), **attributes
        )

    def grow_chunked_lstm(self, x):
        hops, vector = self.between(1, 3), self.reshape(x, 1, x.size)
        return self.recurrent(Lstm, 4, self.add(ChunkMax, [vector], vector.shape, hops=hops), every=hops)

    def grow_scan(self, x):
        channels, vector = self.between(1, 11), self.reshape(x, 1, x.size)
        inputs = [self.conv(vector, width) for width in (channels, channels, 16, 16, channels)]
        rates = -np.exp(self.normal(channels, 16))
        return self.add(SelectiveScan, inputs, (1, channels), a=rates, d=self.normal(channels))
