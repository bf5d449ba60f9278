"""Float32 layers and conversions with Helium, against the interpreter."""

from on_a_core import network_folder, self_test
from random_graphs import Builder

from ossicle.compiler.target import Target, load_core
from ossicle.device.measure import measure_network


def test_they_keep_their_bits_in_few_instructions(tmp_path):
    builder, target = Builder(), Target.bare(load_core("cortex-m55"))
    output = builder.conv(builder.input(9, 101), 27)
    compiled = builder.compile(
        output, backend="tuned", target=target, precise=[builder.nodes[0].name], prefix="voice"
    )
    assert [layer.operator for layer in compiled.layers] == ["Dequantise", "FloatConv", "Quantise"]
    assert self_test(network_folder(compiled, tmp_path), "cortex-m55", "clang").result == 0

    compiled = builder.compile(output, backend="tuned", target=target, precise=[builder.nodes[0].name])
    measured = measure_network(compiled, builder.integer_signal(compiled, 4), board=target)
    assert measured.bit_exact and measured.total.instructions < 1.6 * compiled.macs
