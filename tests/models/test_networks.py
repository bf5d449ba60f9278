from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mambapy.mamba import MambaConfig, ResidualBlock

from ossicle.models.enhancer import Enhancer
from ossicle.models.families.launet import Launet
from ossicle.models.families.phoncon.blocks import mamba_block
from ossicle.models.layers import ChunkMax, Conv, Gru, Lstm
from ossicle.models.loading import load_network
from ossicle.models.pytorch.network import NetworkOnClips, draw_with_torch
from ossicle.models.store import find_model, shipped_names
from ossicle.models.wiring import wire_network

PUBLISHED_PARAMETERS = {
    "launet-v2": 45_593,
    "phoncon-mamba": 146_160,
    "phoncon-lstm": 382_368,
    "phoncon-film-mamba": 291_844,
    "phoncon-film-lstm": 538_132,
    "phoncon-tfilm-mamba": 748_084,
    "phoncon-tfilm-lstm": 1_710_484,
}


def launet(**options):
    """The shipped model, with other options."""
    stored = find_model("launet-v2")
    return replace(
        stored, recipe=stored.recipe.model_copy(update={"model": Launet(family="launet", **options)})
    )


def in_pytorch(given, gives, wire):
    return NetworkOnClips(
        wire_network("Test", {"x": given}, gives, lambda net: wire(net, net.inputs["x"]), draw_with_torch)
    )


def chained(given, gives, *layers):
    return in_pytorch(given, gives, lambda net, x: net.chain("chain", x, *layers))


@pytest.mark.parametrize("name", PUBLISHED_PARAMETERS)
def test_parameter_counts_are_the_published_ones(name):
    recipe = find_model(name).recipe
    if name.startswith("phoncon"):
        recipe = recipe.model_copy(update={"model": recipe.model.model_copy(update={"correction_db": 0})})
    assert recipe.network().parameter_count() == PUBLISHED_PARAMETERS[name]
    assert sum(map(torch.numel, Enhancer(recipe).parameters())) == PUBLISHED_PARAMETERS[name]


def test_launet_macs_are_the_sum_of_its_blocks():
    blocks = [20_480, 75_776, 141_312, 337_920, 327_680, 2_144, 229_376, 425_984, 229_376, 5_376]
    assert launet().recipe.network().macs() == sum(blocks)


def test_mamba_block_matches_mambapy_forward_and_backward():
    torch.manual_seed(0)
    theirs = ResidualBlock(MambaConfig(d_model=80, n_layers=1, d_conv=3))
    mixer, ours = theirs.mixer, in_pytorch((1, 80), (1, 80), mamba_block)
    expand, gate = mixer.in_proj.weight.chunk(2)
    code, write, read = mixer.x_proj.weight.split([5, 16, 16])
    ours.load_state_dict(
        {
            "norm.weight": theirs.norm.weight,
            "expand.weight": expand,
            "gate.weight": gate,
            "history.weight": mixer.conv1d.weight.squeeze(1),
            "history.bias": mixer.conv1d.bias,
            "step_code.weight": code,
            "step.weight": mixer.dt_proj.weight,
            "step.bias": mixer.dt_proj.bias,
            "write.weight": write,
            "read.weight": read,
            "scan.log_rate": mixer.A_log,
            "scan.skip": mixer.D,
            "project.weight": mixer.out_proj.weight,
        }
    )
    x = torch.randn(2, 37, 80)
    expected, actual = theirs(x), ours(x.unsqueeze(2)).squeeze(2)
    torch.testing.assert_close(actual, expected)
    expected.square().sum().backward()
    actual.square().sum().backward()
    torch.testing.assert_close(ours.scan.log_rate.grad, mixer.A_log.grad, rtol=1e-3, atol=1e-6)
    torch.testing.assert_close(ours.expand.weight.grad, mixer.in_proj.weight.grad[:160], rtol=1e-3, atol=1e-4)


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3, 5]), st.integers(1, 3), st.booleans())
def test_folded_conv_matches_conv1d(inputs, outputs, kernel, stride, depthwise):
    torch.manual_seed(0)
    outputs = inputs if depthwise else outputs
    layer = chained(
        (11, inputs),
        (10 // stride + 1, outputs),
        Conv(outputs, kernel, stride=stride, depthwise=depthwise, norm=True),
    )
    x = torch.randn(2, 3, 11, inputs)
    layer(3 * x + 1)
    (step,) = layer.eval().snapshot().steps
    weight, bias = map(torch.from_numpy, step.layer.constants(step.weights).values())
    expected = torch.conv1d(
        x.flatten(0, 1).mT, weight.mT, bias, stride, kernel // 2, 1, inputs if depthwise else 1
    )
    torch.testing.assert_close(layer(x).flatten(0, 1).mT, expected, rtol=1e-4, atol=1e-4)


@given(st.integers(2, 6), st.integers(1, 20))
def test_chunks_are_pooled_stepped_on_their_last_hop_and_held(chunk, hops):
    torch.manual_seed(0)
    x, network = torch.randn(1, hops, 1, 3), chained((1, 3), (1, 4), ChunkMax(chunk), Lstm(4, every=chunk))
    actual, memory = network(x)[0, :, 0], network.get_submodule("chain.1")
    held, state = torch.zeros(1, 4), None
    for hop in range(hops):
        if hop % chunk == chunk - 1:
            held, state = memory.cell(x[0, hop + 1 - chunk : hop + 1].amax(0), state)
        torch.testing.assert_close(actual[hop], held[0])


def test_short_context_forgets_at_each_block():
    layer, x = chained((5, 3), (5, 4), Gru(4)), torch.randn(2, 10, 5, 3)
    expected = torch.cat([layer(block) for block in x.split(4, 1)], 1)
    forgetful = chained((5, 3), (5, 4), Gru(4, context=4))
    forgetful.load_state_dict(layer.state_dict())
    torch.testing.assert_close(forgetful(x), expected)


@pytest.mark.parametrize(
    ("options", "deaf_to"),
    [
        ({"cues": ("harmonics",)}, 2),
        ({"cues": ("activity",)}, 1),
        ({"zeroed": ("harmonics-scale", "harmonics-shift")}, 1),
        ({"zeroed": ("activity-scale", "activity-shift")}, 2),
    ],
)
def test_an_ablated_cue_has_no_effect_and_the_other_does(options, deaf_to):
    torch.manual_seed(0)
    stored = launet(**options)
    network = Enhancer(stored.recipe, load_network(stored, 0) if "zeroed" in options else None).network.eval()
    inputs = [part.normal_() for part in network.example_inputs(4)]
    for cue in (1, 2):
        changed = [part + 5 * (index == cue) for index, part in enumerate(inputs)]
        assert torch.equal(network(*changed), network(*inputs)) == (cue == deaf_to)


def test_microphone_only_ablation_ignores_the_sensor():
    enhancer, (body, mic) = Enhancer(launet(sensor=False).recipe).eval(), 0.1 * torch.randn(2, 1, 2000)
    assert torch.equal(enhancer(body, mic), enhancer(0 * body, mic))


@pytest.mark.parametrize("name", shipped_names())
def test_output_never_depends_on_input_past_the_declared_delay(name):
    torch.manual_seed(0)
    enhancer = Enhancer(find_model(name).recipe).eval()
    front_end = enhancer.front_end
    body, mic = 0.05 * torch.randn(2, 1, 90 * front_end.hop)
    cut = 70 * front_end.hop
    with torch.no_grad():
        whole, start = enhancer(body, mic), enhancer(body[:, :cut], mic[:, :cut])
    settled = cut - front_end.delay_samples
    torch.testing.assert_close(start[:, :settled], whole[:, :settled], rtol=1e-3, atol=1e-5)
