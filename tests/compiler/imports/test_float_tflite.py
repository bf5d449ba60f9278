"""Files that are not int8, against TFLite Micro."""

import numpy as np
import onnx
import pytest
from sanitised import check_sanitised
from tflite_builder import RELU6, SAME, VALID, Builder, options, run_tflite_micro

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.importers import import_tflite
from ossicle.compiler.importers.standard_onnx.runtime import OnnxReference
from ossicle.compiler.interpreter import Interpreter
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.support.errors import InputError


class FloatBuilder(Builder):
    def real(self, shape):
        return self.tensor(shape, dtype="float32")

    def weights(self, *shape):
        return self.tensor(shape, dtype="float32", data=self.random.normal(0, 0.3, shape))

    def step(self, operator, inputs, shape, table=None, **fields):
        return self.node(operator, inputs, self.real(shape), table and options(table, **fields))


def windows(model, image):
    same = {"padding": SAME, "strideH": 2, "strideW": 1, "fusedActivationFunction": RELU6}
    wide = model.step(
        "CONV_2D", [image, model.weights(3, 3, 2, 4), model.weights(3)], [1, 3, 5, 3], "Conv2D", **same
    )
    fields = {"padding": VALID, "strideH": 1, "strideW": 1, "dilationWFactor": 2, "depthMultiplier": 2}
    operands = [wide, model.weights(1, 2, 2, 6), model.weights(6)]
    return [
        model.step("DEPTHWISE_CONV_2D", operands, [1, 2, 3, 6], "DepthwiseConv2D", **fields),
        *(
            model.step(pool, [image], [1, 3, 5, 4], "Pool2D", filterHeight=3, filterWidth=2, **same)
            for pool in ("MAX_POOL_2D", "AVERAGE_POOL_2D")
        ),
    ]


def arithmetic(model, image):
    shape = model.shape(image)
    positive = model.step("EXP", [image], shape)
    return [
        *(model.step(name, [positive], shape) for name in ("LOG", "RSQRT", "SQRT")),
        *(
            model.step(name, [image], shape)
            for name in (
                "ABS",
                "COS",
                "ELU",
                "HARD_SWISH",
                "LOGISTIC",
                "NEG",
                "RELU6",
                "SIN",
                "SQUARE",
                "TANH",
                "LOG_SOFTMAX",
            )
        ),
        *(
            model.step(name, [image, positive], shape)
            for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
        ),
        *(model.step(name.upper(), [image, positive], shape, name) for name in ("Add", "Sub", "Mul", "Div")),
        model.step("PRELU", [image, model.weights(1, 1, 4)], shape),
        model.step("LEAKY_RELU", [image], shape, "LeakyRelu", alpha=0.3),
        model.step("SOFTMAX", [image], shape, "Softmax", beta=2.0),
        *(
            model.step(name, [image, model.integers([1, 3])], [1, 5], "Reducer")
            for name in ("MEAN", "SUM", "REDUCE_MAX")
        ),
    ]


def movement(model, image):
    numbers, halves = model.integers, [model.real([1, 6, 5, 2]) for _ in range(2)]
    model.node("SPLIT", [numbers(3), image], halves, options("Split", numSplits=2))
    bounds = map(numbers, ([0, 4, 1, 0], [1, 0, 2, 0], [1, -2, 1, 1]))
    return [
        model.step("PACK", halves, [1, 6, 2, 5, 2], "Pack", axis=2, valuesCount=2),
        model.step("CONCATENATION", halves[::-1], [1, 12, 5, 2], "Concatenation", axis=1),
        model.step("STRIDED_SLICE", [image, *bounds], [1, 2, 4], "StridedSlice", endMask=8, shrinkAxisMask=4),
        model.step("PAD", [image, numbers([[0, 0], [2, 0], [0, 1], [0, 0]])], [1, 8, 6, 4]),
        model.step("TRANSPOSE", [image, numbers([0, 3, 1, 2])], [1, 4, 6, 5]),
        model.step("REVERSE_V2", [image, numbers([2])], [1, 6, 5, 4]),
        model.step("GATHER", [image, numbers([3, 0, 1])], [1, 3, 5, 4], "Gather", axis=1),
        model.step("BATCH_MATMUL", halves, [1, 6, 5, 5], "BatchMatMul", adjY=True),
    ]


def recurrence(model, image):
    rows = model.step(
        "FULLY_CONNECTED", [image, model.weights(7, 20), model.weights(7)], [1, 6, 7], "FullyConnected"
    )
    matrices = [model.weights(3, depth) for depth in (7, 3) for _ in range(4)]
    state = [model.tensor([1, 3], dtype="float32", variable=True) for _ in range(2)]
    operands = [
        rows,
        *matrices,
        -1,
        -1,
        -1,
        *(model.weights(3) for _ in range(4)),
        -1,
        -1,
        *state,
        -1,
        -1,
        -1,
        -1,
    ]
    kind = "UnidirectionalSequenceLSTM"
    return [model.step("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [1, 6, 3], kind, fusedActivationFunction=4)]


def clipped_cell(model, image):
    (result,) = recurrence(model, image)
    node = model.graph.operators[-1]
    node.builtinOptions.cellClip = 6.0
    for position in (12, 13, 14):
        node.inputs[position] = model.tensor([3], dtype="float32", data=[3, 2, 3])
    return [result]


def choices_and_resampling(model, image):
    numbers, shape = model.integers, model.shape(image)
    is_above = model.node("GREATER", [image, model.weights(4)], model.tensor(shape, dtype="bool"))
    spread = [numbers([1, 12, 5, 3]), model.weights(3, 3, 2, 4), image]
    apart = model.step("SPACE_TO_BATCH_ND", [image, numbers([2, 1]), numbers([[0, 0], [0, 0]])], [2, 3, 5, 4])
    return [
        model.step("SELECT_V2", [is_above, image, model.step("FLOOR", [image], shape)], shape),
        model.step("L2_NORMALIZATION", [image], shape, "L2Norm"),
        model.step("CUMSUM", [image, numbers(2)], shape, "Cumsum", reverse=True),
        model.step(
            "MIRROR_PAD",
            [image, numbers([[0, 0], [2, 1], [0, 2], [0, 0]])],
            [1, 9, 7, 4],
            "MirrorPad",
            mode=1,
        ),
        model.step("TRANSPOSE_CONV", spread, [1, 12, 5, 3], "TransposeConv", strideH=2, strideW=1),
        model.step("BATCH_TO_SPACE_ND", [apart, numbers([1, 2]), numbers([[0, 0], [1, 2]])], [1, 3, 7, 4]),
        model.step("DEPTH_TO_SPACE", [image], [1, 12, 10, 1], "DepthToSpace", blockSize=2),
        *(
            model.step(name, [image, numbers([4, 8])], [1, 4, 8, 4], table, halfPixelCenters=True)
            for name, table in (
                ("RESIZE_BILINEAR", "ResizeBilinear"),
                ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
            )
        ),
    ]


def counted_loop(model, image):
    def carried():
        return [model.tensor([], dtype="int32"), model.real([1, 6, 5, 4])]

    main, results = model.graph, carried()
    table = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    model.node("WHILE", [model.integers(0), image], results, table)
    model.start_subgraph()
    count, _ = map(model.declare_input, carried())
    model.graph.outputs = [model.node("LESS", [count, model.integers(3)], model.tensor([], dtype="bool"))]
    model.start_subgraph()
    count, values = map(model.declare_input, carried())
    count = model.node("ADD", [count, model.integers(1)], model.tensor([], dtype="int32"), options("Add"))
    model.graph.outputs = [count, model.step("COS", [values], [1, 6, 5, 4])]
    model.graph = main
    return results[1:]


def int8_within(model, image):
    steps = model.node("QUANTIZE", [model.step("SIN", [image], [1, 6, 5, 4])], model.activation([1, 6, 5, 4]))
    return [model.step("EXP", [model.step("DEQUANTIZE", [steps], [1, 6, 5, 4])], [1, 6, 5, 4])]


CASES = [
    windows,
    arithmetic,
    movement,
    recurrence,
    clipped_cell,
    choices_and_resampling,
    counted_loop,
    int8_within,
]


def saved(case, path):
    model = FloatBuilder()
    outputs = case(model, model.declare_input(model.real([1, 6, 5, 4])))
    return model.save(path, *outputs), len(outputs)


@pytest.mark.parametrize("case", CASES)
def test_a_float_model_means_what_it_does_in_tflite_micro(case, tmp_path):
    path, count = saved(case, tmp_path / "float.tflite")
    frames = np.random.default_rng(0).standard_normal((5, 1, 6, 5, 4), np.float32)
    expected = zip(*run_tflite_micro(path, count, zip(frames)), strict=True)
    for index, (wanted, found) in enumerate(
        zip(expected, Interpreter(import_tflite(path)).run([frames]), strict=True)
    ):
        assert agreement_db(np.array(wanted), found) > 100, index


@pytest.mark.parametrize("step", [0.001, 0.5])
def test_a_16x8_model_keeps_rounding_that_matters(step, tmp_path):
    model = Builder()
    source = model.declare_input(model.tensor([1, 9], 0.001, dtype="int16"))
    sums = model.tensor([1, 6], step, dtype="int16")
    model.node(
        "FULLY_CONNECTED",
        model.weighted(source, [6, 9], 0, 9, per_channel=False),
        sums,
        options("FullyConnected"),
    )
    path = model.save(
        tmp_path / "wide.tflite", model.node("LOGISTIC", [sums], model.tensor([1, 6], 2**-15, dtype="int16"))
    )
    graph, steps = import_tflite(path), model.random.integers(-2000, 2000, (20, 1, 9)).astype(np.int16)
    expected, frames = np.ravel(run_tflite_micro(path, 1, zip(steps))) / 2**15, np.float32(steps * 0.001)
    reference = OnnxReference(onnx.load_from_string(graph.source)).stream({graph.inputs[0].name: frames}, {})
    for found in (*Interpreter(graph).run([frames]), *reference.values()):
        assert agreement_db(expected, found.ravel()) > 55


def test_an_open_time_axis_is_refused(tmp_path):
    model = FloatBuilder()
    source = model.declare_input(model.real([1, 1, 4]))
    model.graph.tensors[source].shapeSignature = [-1, -1, 4]
    with pytest.raises(InputError, match="every size but the batch fixed"):
        import_tflite(model.save(tmp_path / "open.tflite", model.step("TANH", [source], [1, 1, 4])))


@pytest.mark.parametrize("name", ["bidirectional", "layer-norm", "stateful-gru"])
def test_keras_exports_keep_the_bits_of_tflite_micro(name, shared):
    graph = import_tflite(path := shared / "imports/small" / f"{name}.tflite", {})
    inputs = [
        np.random.default_rng(0).integers(-128, 128, (20, *each.shape), np.int8) for each in graph.inputs
    ]
    expected = zip(*run_tflite_micro(path, len(graph.outputs), zip(*inputs, strict=True)), strict=True)
    for wanted, found in zip(expected, Interpreter(graph).run(inputs), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("in_float", [False, True])
def test_a_clipped_cell_is_still_one_layer(in_float, tmp_path):
    graph = import_tflite(saved(clipped_cell, tmp_path / "clipped.tflite")[0])
    (lstm,) = (node for node in graph.nodes if node.kind == "Lstm")
    frames = np.random.default_rng(0).standard_normal((12, 1, 6, 5, 4), np.float32)
    compiled = compile_network(
        graph, calibrate(graph, [[frames]]), backend="portable", precise=[lstm.name] * in_float
    )
    steps = [compiled.inputs[0].format.quantise(frames)]
    found = compiled.outputs[0].real(Interpreter(compiled.graph).run(steps)[0])
    assert agreement_db(Interpreter(graph).run([frames])[0], found) > 35
    check_sanitised(compiled, steps, tmp_path, ["-O0"])
