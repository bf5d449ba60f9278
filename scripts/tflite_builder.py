"""Small .tflite files with random weights, and TFLite Micro to run them."""

import flatbuffers
import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


def options(kind, **fields):
    table = getattr(schema, f"{kind}OptionsT")()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def window_count(size, kernel, stride, padding, dilation=1):
    reach = 1 if padding == SAME else (kernel - 1) * dilation + 1
    return (size - reach) // stride + 1


class Builder:
    """Tensors are named by their index in the subgraph being built."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.buffers, self.model.operatorCodes, self.model.subgraphs = [schema.BufferT()], [], []
        self.start_subgraph()

    def start_subgraph(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape, scale=None, zero_point=0, dtype="int8", data=None, axis=0, variable=False):
        tensor = schema.TensorT()
        tensor.name = f"tensor {len(self.graph.tensors)}"
        tensor.shape, tensor.isVariable = [int(size) for size in shape], variable
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(scale).astype(np.float32)
            tensor.quantization.zeroPoint = np.full(np.size(scale), zero_point, np.int64)
            tensor.quantization.quantizedDimension = axis
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def shape(self, index):
        return tuple(self.graph.tensors[index].shape)

    def scale(self, index):
        return float(self.graph.tensors[index].quantization.scale[0])

    def zero_point(self, index):
        return int(self.graph.tensors[index].quantization.zeroPoint[0])

    def dtype(self, index):
        return {0: "float32", 2: "int32", 3: "uint8", 7: "int16", 9: "int8"}[self.graph.tensors[index].type]

    def like(self, index, shape):
        return self.tensor(shape, self.scale(index), self.zero_point(index), self.dtype(index))

    def activation(self, shape, scale=0.05, dtype="int8"):
        """A tensor near the given scale, with a random zero point where the type has one."""
        zero_point = self.random.integers(-60, 60) if dtype == "int8" else 0
        scale = scale if dtype == "int8" else scale / 256
        return self.tensor(shape, scale * self.random.uniform(0.7, 1.4), zero_point, dtype)

    def input(self, shape, scale=0.05, dtype="int8"):
        return self.declare_input(self.activation(shape, scale, dtype))

    def declare_input(self, index):
        self.graph.inputs.append(index)
        return index

    def integers(self, values):
        return self.tensor(np.shape(values), dtype="int32", data=values)

    def constant(self, shape, scale, zero_point=0, axis=0, dtype="int8", peak=127):
        data = self.random.integers(-peak, peak + 1, shape)
        return self.tensor(shape, scale, zero_point, dtype, data, axis)

    def node(self, operator, inputs, outputs, table=None):
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, operator)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        self.model.operatorCodes.append(code)
        node = schema.OperatorT()
        node.opcodeIndex = len(self.model.operatorCodes) - 1
        node.inputs, node.outputs = list(inputs), np.atleast_1d(outputs).astype(int).tolist()
        if table is not None:
            node.builtinOptions = table
            node.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1])
        self.graph.operators.append(node)
        return outputs

    def weighted(self, source, shape, axis, fan_in, per_channel=True, bias=True):
        count = shape[axis]
        scales = self.random.uniform(0.5, 1.5, count if per_channel else 1) / (90 * np.sqrt(fan_in))
        scales = scales.astype(np.float32)
        weight = self.constant(shape, scales, axis=axis)
        dtype = "int32" if self.dtype(source) == "int8" else "int64"
        offsets = self.constant([count], scales * self.scale(source), dtype=dtype, peak=3000) if bias else -1
        return [source, weight, offsets]

    def conv(
        self,
        source,
        channels,
        kernel,
        stride=(1, 1),
        padding=SAME,
        fused=NONE,
        dilation=(1, 1),
        depthwise=False,
    ):
        batch, *image, depth = self.shape(source)
        fields = {"padding": padding, "fusedActivationFunction": fused}
        fields["strideH"], fields["strideW"] = stride
        fields["dilationHFactor"], fields["dilationWFactor"] = dilation
        sizes = map(window_count, image, kernel, stride, [padding] * 2, dilation, strict=True)
        output = self.activation([batch, *sizes, channels], dtype=self.dtype(source))
        if depthwise:
            inputs = self.weighted(source, [1, *kernel, channels], 3, np.prod(kernel))
            table = options("DepthwiseConv2D", depthMultiplier=channels // depth, **fields)
            return self.node("DEPTHWISE_CONV_2D", inputs, output, table)
        inputs = self.weighted(source, [channels, *kernel, depth], 0, np.prod(kernel) * depth)
        return self.node("CONV_2D", inputs, output, options("Conv2D", **fields))

    def dense(self, source, channels, fused=NONE, per_channel=False, bias=True):
        *rows, depth = self.shape(source)
        inputs = self.weighted(source, [channels, depth], 0, depth, per_channel, bias)
        output = self.activation([*rows, channels], dtype=self.dtype(source))
        table = options("FullyConnected", fusedActivationFunction=fused, keepNumDims=True)
        return self.node("FULLY_CONNECTED", inputs, output, table)

    def binary(self, operator, left, right, fused=NONE, scale=0.08):
        shape = np.broadcast_shapes(self.shape(left), self.shape(right))
        table = options(operator.title(), fusedActivationFunction=fused)
        return self.node(operator, [left, right], self.activation(shape, scale, self.dtype(left)), table)

    def pool(self, operator, source, kernel, stride, padding=VALID, fused=NONE):
        batch, *image, depth = self.shape(source)
        table = options("Pool2D", padding=padding, fusedActivationFunction=fused)
        table.filterHeight, table.filterWidth = kernel
        table.strideH, table.strideW = stride
        sizes = map(window_count, image, kernel, stride, [padding] * 2, strict=True)
        return self.node(operator, [source], self.like(source, [batch, *sizes, depth]), table)

    def reshape(self, source, shape):
        return self.node("RESHAPE", [source, self.integers(shape)], self.like(source, shape))

    def softmax(self, source, dtype="int8", beta=1.0):
        limits = np.iinfo(dtype)
        output = self.tensor(self.shape(source), 2.0**-limits.bits, limits.min, dtype)
        return self.node("SOFTMAX", [source], output, options("Softmax", beta=beta))

    def logistic(self, source):
        return self.node("LOGISTIC", [source], self.tensor(self.shape(source), 1 / 256, -128))

    def lstm(self, source, units, cell_power=-11, clip=10.0, time_major=False):
        *rows, depth = self.shape(source)
        batch = rows[1] if time_major else rows[0]
        gates = [self.weighted(source, [units, depth], 0, depth, per_channel=False) for _ in range(4)]
        recurrent = [self.constant([units, units], self.random.uniform(0.002, 0.01)) for _ in range(4)]
        scale, zero_point = self.random.uniform(0.004, 0.008), self.random.integers(-20, 20)
        hidden = self.tensor([batch, units], scale, zero_point, variable=True)
        cell = self.tensor([batch, units], 2.0**cell_power, 0, "int16", variable=True)
        inputs = [source, *(gate[1] for gate in gates), *recurrent, -1, -1, -1]
        inputs += [*(gate[2] for gate in gates), -1, -1, hidden, cell, -1, -1, -1, -1]
        table = options(
            "UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=clip, timeMajor=time_major
        )
        return self.node("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, self.like(hidden, [*rows, units]), table)

    def svdf(self, source, units, rank, memory, dtype="int16"):
        batch, depth = self.shape(source)
        filters, peak = units * rank, 127 if dtype == "int8" else 2000
        feature = self.constant([filters, depth], 1 / (90 * np.sqrt(depth)))
        state_scale, time_scale = np.float32(16 / peak), np.float32(1.5 / (peak * np.sqrt(memory * rank)))
        time = self.constant([filters, memory], time_scale, dtype=dtype, peak=peak)
        bias = self.constant([units], state_scale * time_scale, dtype="int32", peak=3000)
        zero_point = 7 if dtype == "int8" else 0
        state = self.tensor([batch, filters * memory], state_scale, zero_point, dtype, variable=True)
        table = options("SVDF", rank=rank, fusedActivationFunction=RELU)
        return self.node("SVDF", [source, feature, time, bias, state], self.activation([batch, units]), table)

    def save(self, path, *outputs):
        self.model.subgraphs[0].outputs = list(outputs)
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def run_tflite_micro(path, output_count, calls):
    """The outputs of each call, with state kept from one to the next."""
    interpreter = runtime.Interpreter.from_file(str(path), arena_size=4 * 2**20)
    results = []
    for inputs in calls:
        for index, values in enumerate(inputs):
            interpreter.set_input(values.reshape(interpreter.get_input_details(index)["shape"]), index)
        interpreter.invoke()
        results.append([interpreter.get_output(index).copy() for index in range(output_count)])
    return results
