from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ossicle.models.enhancer import Enhancer
from ossicle.models.layers import Activation, Add, Concat, Conv, Gru, Lstm, Reshape, RmsNorm, Slice, TimeConv
from ossicle.models.pruning import choose_any_channels
from ossicle.models.pytorch.network import NetworkOnClips, draw_with_torch
from ossicle.models.pytorch.pruning import choose_channels
from ossicle.models.store import find_model, shipped_names
from ossicle.models.wiring import wire_network


def random_network(name):
    torch.manual_seed(0)
    network = Enhancer(find_model(name).recipe).network.eval()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return network, [part.normal_() for part in network.example_inputs(45)]


def pruned(name, ratio):
    network, inputs = random_network(name)
    return network.snapshot().narrowed(choose_channels(network, ratio, [inputs]))


def test_launet_keeps_at_most_45_percent_of_its_macs():
    network = pruned("launet-v2", 0.4)
    assert network.macs() <= 0.45 * 1_795_424
    assert set(network.widths().values()) == {1, 10, 19, 38}


def test_mamba_loses_inner_channels_only():
    head = 81 * 80
    assert pruned("phoncon-mamba", 0.4).parameter_count() == 87_792 + head


def test_the_phoneme_model_is_left_whole():
    weights = pruned("phoncon-tfilm-lstm", 0.4).weights()
    assert sum(each.size for name, each in weights.items() if name.startswith("phonemes.")) == 128_884


def test_the_quietest_channels_go():
    def wire(net):
        gains = np.array([5, -1, 9, 0, -8, 2, 7, -3, 6, -4])[:, None]
        return net(
            "second", Conv(1), net("first", Conv(10, bias=False), net.inputs["x"], start={"weight": gains})
        )

    network = NetworkOnClips(wire_network("Pair", {"x": (1, 1)}, (1, 1), wire))
    assert choose_channels(network, 0.4, [[torch.randn(2, 5, 1, 1)]]) == {"first": [0, 2, 4, 6, 8, 9]}


@torch.no_grad()
def assert_narrowing_equals_silencing(dense, kept, inputs):
    """Any mismatch through a skip, a concat, a FiLM head or a recurrent gate would show here."""
    whole, masks = dense.snapshot(), {}
    small = whole.narrowed(kept)
    for name, shape in whole.inputs.items():
        masks[name] = np.ones(shape.channels, bool)
    for step, narrow in zip(whole.steps, small.steps, strict=True):
        module, channels = dense.get_submodule(step.name), np.arange(step.shape.channels)
        ways = step.layer.passed_on(*map(masks.get, step.sources))
        masks[step.name] = ways[0] if ways else np.isin(channels, kept.get(step.name, channels))
        mask = torch.from_numpy(masks[step.name])
        module.register_forward_hook(lambda _, __, output, mask=mask: output * mask)
        if isinstance(step.layer, RmsNorm):
            share = narrow.shape.channels / step.shape.channels
            module.layer = replace(step.layer, epsilon=step.layer.epsilon * share)
            module.weight *= share**0.5
        if hasattr(module, "cell"):
            module.cell.weight_hh_l0 *= mask
    torch.testing.assert_close(NetworkOnClips(small).eval()(*inputs), dense(*inputs), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("ratio", [0.15, 0.4, 0.9])
@pytest.mark.parametrize("name", shipped_names())
def test_narrowing_equals_silencing_and_timing_alone_gets_the_same_widths(name, ratio):
    dense, inputs = random_network(name)
    kept, whole = choose_channels(dense, ratio, [inputs]), dense.snapshot()
    assert whole.narrowed(kept).parameter_count() < whole.parameter_count()
    assert whole.narrowed(choose_any_channels(whole, ratio)).widths() == whole.narrowed(kept).widths()
    assert_narrowing_equals_silencing(dense, kept, inputs)


def tangled(seed):
    """Layers wired at random, as no shipped family is."""
    random = np.random.default_rng(seed)

    def wire(net):
        wires = [net("start", Conv(24), net.inputs["x"])]
        for index in range(8):
            x, other = (wires[place] for place in random.integers(len(wires), size=2))
            name, width = f"layer{index}", int(random.choice([4, 12, 24]))
            match random.integers(5):
                case 0:
                    wires.append(net(name, Concat(), x, other))
                case 1:
                    wires.append(net(name, Add(), x, net(f"{name}_branch", Conv(x.channels), other)))
                case 2:
                    start = int(random.choice([0, x.channels // 2]))
                    wires.append(net(name, Slice(start, start + max(x.channels // 2, 1)), x))
                case _:
                    layers = [Conv(width, 3, norm=True), Gru(width), Lstm(width), TimeConv(width), Reshape(2)]
                    layers += [Conv(x.channels, 3, depthwise=True), RmsNorm(), Activation("sigmoid")]
                    wires.append(net(name, layers[random.integers(len(layers))], x))
        return net("end", Conv(3), net("all", Concat(), *wires))

    return wire_network("Tangle", {"x": (2, 3)}, (2, 3), wire, draw_with_torch)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0.3, 0.9]))
def test_any_wiring_prunes_soundly(seed, ratio):
    torch.manual_seed(seed)
    dense, inputs = NetworkOnClips(tangled(seed)).eval(), [torch.randn(1, 6, 2, 3)]
    kept, whole = choose_channels(dense, ratio, [inputs]), dense.snapshot()
    assert whole.narrowed(choose_any_channels(whole, ratio)).widths() == whole.narrowed(kept).widths()
    assert_narrowing_equals_silencing(dense, kept, inputs)
