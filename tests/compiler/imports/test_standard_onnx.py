"""Float ONNX models, as PyTorch writes them, against PyTorch's own results."""

import onnx
import pytest
import torch
from onnx import helper
from sanitised import check_sanitised
from torch import nn
from torch.nn import functional
from torch_exports import Net, export

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.importers import import_onnx
from ossicle.compiler.interpreter import Interpreter
from ossicle.device.measure import measure_network
from ossicle.formats.onnx.streaming import agreement_db
from ossicle.support.errors import InputError


def normalisation(kind, channels):
    layer = kind(channels)
    for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        values.data.uniform_(0.5, 1.5)
    return layer


def classifier():
    layers = [nn.Conv2d(3, 6, 3, padding=1), normalisation(nn.BatchNorm2d, 6), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [
        nn.Conv2d(6, 12, 3, stride=2, groups=6),
        nn.ReLU6(),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(72, 5),
    ]
    return nn.Sequential(*layers, nn.Softmax(1)), [(1, 3, 12, 14)]


def perceptron():
    layers = [
        nn.Linear(9, 16),
        normalisation(nn.BatchNorm1d, 16),
        nn.GELU(),
        nn.Linear(16, 16),
        nn.LayerNorm(16),
    ]
    return nn.Sequential(*layers, nn.ELU(), nn.Linear(16, 7), nn.LogSoftmax(1)), [(1, 9)]


def residual_with_attention():
    def forward(net, image):
        features = net.wide(functional.pad(image, (0, 1, 2, 0)))
        features = functional.relu(net.grouped(functional.hardswish(features)) + features)
        gate = functional.hardsigmoid(net.gate(features.mean((2, 3))))
        features = torch.cat([features * gate[:, :, None, None], features[:, 1:4]], 1)
        pooled = (
            functional.avg_pool2d(features, 3, 2, 1),
            functional.max_pool2d(features, 3, 2, ceil_mode=True),
        )
        return *pooled, functional.adaptive_avg_pool2d(features, 1).view(image.size(0), -1)

    layers = {"wide": nn.Conv2d(2, 8, (3, 2)), "grouped": nn.Conv2d(8, 8, 3, padding=2, dilation=2, groups=2)}
    return Net(forward, gate=nn.Linear(8, 8), **layers), [(1, 2, 6, 8)]


def sequence_decoder():
    def forward(net, signal):
        low = net.slope(net.down(signal))
        first, second = net.up(low).chunk(2, 1)
        joined = torch.tanh(first) * torch.sigmoid(second) - functional.interpolate(low, scale_factor=2.0)
        return functional.leaky_relu(net.along(joined.transpose(1, 2)), 0.2), (1 - joined[:, :, ::3]) / 2

    layers = {
        "down": nn.Conv1d(3, 5, 4, 2, 1),
        "up": nn.ConvTranspose1d(5, 10, 5, 2, 2, 1),
        "slope": nn.PReLU(5),
    }
    return Net(forward, along=nn.Linear(5, 4), **layers), [(1, 3, 16)]


def recurrent_from_zero():
    def forward(net, frames):
        both, _ = net.gru(frames)
        outputs, (last, _) = net.lstm(both)
        return net.head(outputs[:, -1]), last

    gru, lstm = nn.GRU(5, 6, batch_first=True, bidirectional=True), nn.LSTM(12, 7, 2, batch_first=True)
    return Net(forward, gru=gru, lstm=lstm, head=nn.Linear(7, 3)), [(1, 9, 5)]


def recurrent_with_state():
    def forward(net, frames, first, second, cell):
        outputs, first = net.gru(frames, first)
        outputs, (second, cell) = net.lstm(outputs, (second, cell))
        return outputs, first, second, cell

    return Net(forward, gru=nn.GRU(4, 6), lstm=nn.LSTM(6, 5)), [(2, 1, 4), (1, 1, 6), (1, 1, 5), (1, 1, 5)]


def spectral_attention():
    def forward(net, spectrum):
        length = torch.linalg.vector_norm(spectrum, dim=-1)
        angle = torch.atan(spectrum[..., 1] / (spectrum[..., 0].abs() + 1))
        features = net.norm(
            torch.where(length > 2, length, (length + 1) ** 0.3 * 2 / 3**0.3) * torch.cos(angle)
        )
        weights = torch.softmax(features @ net.key(features).transpose(1, 2) / 2, -1)
        mixed = functional.pad(net.mixing.weight @ (weights @ features), (2, 1), mode="reflect")
        bands, _ = net.gru(net.up(torch.cat([mixed, mixed[..., :0]], -1)).transpose(0, 1).reshape(4, -1, 1))
        return net.spread(bands[None]) + torch.sin(bands[:1, :1, :1])

    layers = {
        "norm": nn.LayerNorm([6, 5]),
        "key": nn.Linear(5, 5),
        "mixing": nn.Linear(6, 4),
        "up": nn.ConvTranspose1d(4, 4, 2, stride=2, groups=2, dilation=3, padding=5),
        "gru": nn.GRU(1, 2, batch_first=True, bidirectional=True),
        "spread": nn.ConvTranspose2d(4, 4, (3, 2), groups=4, dilation=(2, 1), padding=(1, 0)),
    }
    return Net(forward, **layers), [(1, 6, 5, 2)]


CASES = [
    spectral_attention,
    classifier,
    perceptron,
    residual_with_attention,
    sequence_decoder,
    recurrent_from_zero,
    recurrent_with_state,
]


def imported(case, folder, **options):
    """The graph, sample inputs, and PyTorch's outputs for them."""
    torch.manual_seed(0)
    network, shapes = case()
    graph = import_onnx(export(network, shapes, folder / "model.onnx", **options), state={})
    samples = [torch.randn(24, *shape) for shape in shapes]
    with torch.no_grad():
        calls = [network(*call) for call in zip(*samples, strict=True)]
    outputs = zip(*(call if isinstance(call, tuple) else (call,) for call in calls), strict=True)
    return graph, [values.numpy() for values in samples], [torch.stack(output).numpy() for output in outputs]


@pytest.mark.parametrize("opset", [11, 17, 20])
@pytest.mark.parametrize("case", [case for case in CASES if case is not perceptron])
def test_the_float_graph_matches_pytorch(case, opset, tmp_path):
    options = (
        {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
        if case not in (recurrent_with_state, spectral_attention)
        else {}
    )
    graph, samples, expected = imported(case, tmp_path, opset_version=opset, **options)
    for actual, reference in zip(Interpreter(graph).run(samples), expected, strict=True):
        assert actual.shape == reference.shape
        assert agreement_db(reference, actual) > 100


@pytest.mark.parametrize(("bits", "needed_db"), [(16, 36), (8, 24)])
@pytest.mark.parametrize("case", CASES)
def test_the_quantised_graph_stays_near_pytorch(case, bits, needed_db, tmp_path):
    graph, samples, expected = imported(case, tmp_path)
    compiled = compile_network(graph, calibrate(graph, [samples]), activation_bits=bits)
    inputs = [tensor.format.quantise(values) for tensor, values in zip(compiled.inputs, samples, strict=True)]
    outputs = Interpreter(compiled.graph).run(inputs)
    for tensor, actual, reference in zip(compiled.outputs, outputs, expected, strict=True):
        assert agreement_db(reference, tensor.format.dequantise(actual)) > needed_db
    if bits == 16:
        check_sanitised(compiled, [values[:4] for values in inputs], tmp_path)


@pytest.mark.parametrize(
    ("case", "backend", "bits"),
    [
        (classifier, "tuned", 8),
        (residual_with_attention, "tuned", 16),
        (residual_with_attention, "cmsis-nn", 16),
        (recurrent_from_zero, "cmsis-nn", 16),
        (sequence_decoder, "cmsis-nn", 8),
    ],
)
def test_the_chip_matches_the_interpreter(case, backend, bits, tmp_path):
    graph, samples, _ = imported(case, tmp_path)
    compiled = compile_network(graph, calibrate(graph, [samples]), backend=backend, activation_bits=bits)
    # Far louder than the calibration, so that saturation is compared too.
    inputs = [
        tensor.format.quantise(6 * values[:3])
        for tensor, values in zip(compiled.inputs, samples, strict=True)
    ]
    assert measure_network(compiled, inputs).bit_exact


@pytest.mark.parametrize("case", CASES)
def test_every_layer_can_run_in_float32(case, tmp_path):
    graph, samples, expected = imported(case, tmp_path)
    precise = [node.name for node in graph.nodes]
    compiled = compile_network(graph, calibrate(graph, [samples]), precise=precise)
    inputs = [tensor.format.quantise(values) for tensor, values in zip(compiled.inputs, samples, strict=True)]
    for tensor, actual, reference in zip(
        compiled.outputs, Interpreter(compiled.graph).run(inputs), expected, strict=True
    ):
        assert agreement_db(reference, tensor.real(actual)) > 66
    check_sanitised(compiled, [values[:4] for values in inputs], tmp_path, ["-ffast-math", "-march=native"])


@pytest.mark.parametrize(
    ("case", "backend", "bits"), [(perceptron, "cmsis-nn", 8), (recurrent_with_state, "tuned", 16)]
)
def test_the_chip_matches_the_interpreter_with_float32_among_integers(case, backend, bits, tmp_path):
    graph, samples, _ = imported(case, tmp_path)
    precise = [node.name for node in graph.nodes[::2]]
    compiled = compile_network(
        graph, calibrate(graph, [samples]), backend=backend, activation_bits=bits, precise=precise
    )
    assert {"Quantise", "Dequantise"} <= {layer.operator for layer in compiled.layers}
    inputs = [
        tensor.format.quantise(6 * values[:3])
        for tensor, values in zip(compiled.inputs, samples, strict=True)
    ]
    assert measure_network(compiled, inputs).bit_exact


def test_normalisation_activation_and_flatten_cost_no_layers(tmp_path):
    graph, samples, _ = imported(classifier, tmp_path, do_constant_folding=False)
    layers = compile_network(graph, calibrate(graph, [samples]), backend="portable").layers
    operators = [layer.operator for layer in layers]
    assert operators == ["StridedCopy", "Conv", "MaxPool", "DepthwiseConv", "Dense", "Softmax"]


def test_every_unsupported_node_is_listed_with_its_reason(tmp_path):
    def forward(net, image):
        noisy = torch.tanh(net.conv(image) + torch.randn_like(image))
        return noisy, functional.dropout(image, training=True), image.nonzero()

    with pytest.raises(InputError) as refusal:
        import_onnx(export(Net(forward, conv=nn.Conv2d(2, 2, 1)), [(1, 2, 4, 4)], tmp_path / "odd.onnx"))
    heading, *lines = str(refusal.value).splitlines()
    assert "3 nodes are not supported" in heading
    expected = [
        ("RandomNormalLike", "random"),
        ("Dropout", "evaluation mode"),
        ("NonZero", "depends on the values"),
    ]
    for line, (operator, reason) in zip(lines, expected, strict=True):
        assert f"({operator} " in line
        assert reason in line


def test_weights_may_lie_in_a_file_beside_the_model(tmp_path):
    _, samples, expected = imported(classifier, tmp_path)
    path = tmp_path / "split.onnx"
    onnx.save(
        onnx.load(tmp_path / "model.onnx"),
        path,
        save_as_external_data=True,
        location="split.data",
        size_threshold=0,
    )
    assert agreement_db(expected[0], Interpreter(import_onnx(path)).run(samples)[0]) > 100
    (tmp_path / "split.data").unlink()
    with pytest.raises(InputError, match=r"split\.data"):
        import_onnx(path)


def test_an_input_that_is_no_number_gets_one_line(tmp_path):
    source, result = ([helper.make_tensor_value_info(name, onnx.TensorProto.STRING, [1, 4])] for name in "xy")
    node = helper.make_node("Identity", ["x"], ["y"])
    onnx.save(helper.make_model(helper.make_graph([node], "one", source, result)), tmp_path / "one.onnx")
    with pytest.raises(InputError, match=r"^[^\n]*must be a tensor of floats[^\n]*$"):
        import_onnx(tmp_path / "one.onnx")
