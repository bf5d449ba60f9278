"""Small networks built as published ones are. Each gives its module, and its inputs' names and shapes.

The first input is the signal. The first output is the result, and the others are the next state, in order.
"""

import torch
from torch import nn
from torch.nn import functional
from torch_exports import Net, export

BINS = 17


def deep_filter():
    """Running norms, grouped linear layers as an einsum, and a complex filter over past frames."""

    def forward(net, spectrum, level, unit, frames, h):
        power = spectrum.square().sum(-1)
        bands = 10 * torch.log10(power @ net.bank.abs() + 1e-10)
        level = 0.99 * level + 0.01 * bands
        unit = 0.99 * unit + 0.01 * power[:, :8].sqrt()
        scaled = (spectrum[:, :8] / (unit[..., None] + 1e-3).sqrt()).flatten(1)
        features = torch.cat([(bands - level) / 40, scaled], 1).unflatten(1, (4, 6))
        mixed = torch.einsum("bgi,gih->bgh", features, net.groups).flatten(1).relu()
        h = net.gru(mixed, h)
        frames = torch.cat([frames[:, 1:], spectrum[:, None, :8]], 1)
        (a, b), (c, d) = net.taps(h).tanh().view(1, 3, 8, 2).unbind(-1), frames.unbind(-1)
        low = torch.stack([(a * c - b * d).sum(1), (a * d + b * c).sum(1)], -1)
        result = spectrum * (net.gains(h).sigmoid() @ net.bank.abs().t())[..., None]
        result[:, :8] = low
        return result, level, unit, frames, h

    layers = {"gru": nn.GRUCell(16, 16), "taps": nn.Linear(16, 48), "gains": nn.Linear(16, 8)}
    layers |= {
        "bank": nn.Parameter(torch.rand(BINS, 8) / 4),
        "groups": nn.Parameter(torch.randn(4, 6, 4) / 3),
    }
    shapes = {"x": (1, BINS, 2), "a": (1, 8), "b": (1, 8), "d": (1, 3, 8, 2), "e": (1, 16)}
    return Net(forward, **layers), shapes


def dual_path():
    """Compressed magnitudes, phase differences, GRUs within and across frames, and a learnable sigmoid."""

    def forward(net, spectrum, prev_phase, h):
        real, imaginary = spectrum.unbind(-1)
        magnitude, phase = (real**2 + imaginary**2 + 1e-8) ** 0.15, torch.atan2(imaginary, real)
        turn = phase - prev_phase
        turn = torch.atan2(turn.sin(), turn.cos()) / torch.pi
        features = net.norm(net.down(torch.stack([magnitude, turn], 1))).transpose(1, 2)
        groups = torch.cat(features.chunk(2, -1), 0)
        features = features + torch.cat(net.within(functional.mish(groups))[0].chunk(2, 0), -1)
        across, h = net.across(features, h)
        wide = functional.interpolate(across.transpose(1, 2), size=BINS, mode="linear", align_corners=True)
        mask = 2 * torch.sigmoid(net.slope * net.head(wide)[:, 0])
        gain = (magnitude * mask) ** (1 / 0.3)
        return torch.stack([gain * phase.cos(), gain * phase.sin()], -1), phase, h

    layers = {"down": nn.Conv1d(2, 8, 3, 2), "norm": nn.LayerNorm([8, 8]), "head": nn.Conv1d(8, 1, 1)}
    layers |= {"within": nn.GRU(4, 2, batch_first=True, bidirectional=True), "across": nn.GRU(8, 8)}
    shapes = {"x": (1, BINS, 2), "prev_phase": (1, BINS), "h": (1, 8, 8)}
    return Net(forward, slope=nn.Parameter(torch.rand(BINS)), **layers), shapes


def searched_unet():
    """Caches packed in one flat tensor, affine PReLU, a channel shuffle and attention over time."""

    def forward(net, spectrum, cache):
        first, second, h = cache.split([2 * BINS, 4 * 9, 6], 1)
        level = torch.log10(torch.linalg.vector_norm(spectrum, dim=-1).clamp(1e-12))[:, None, None]
        window = torch.cat([first.view(1, 1, 2, BINS), level], 2)
        x = net.down(window)
        x = net.gain * x + functional.prelu(x, net.slope)
        x = x.view(1, 2, 2, 1, 9).transpose(1, 2).reshape(1, 4, 1, 9)
        h = net.gru(x.pow(2).mean(-1).flatten(1), h)
        x = x * net.gate(h).sigmoid()[..., None, None]
        mask = net.up(torch.cat([second.view(1, 4, 1, 9), x], 2)).sigmoid()
        return spectrum * mask[0, ..., None], torch.cat([window[:, :, 1:].flatten(1), x.flatten(1), h], 1)

    layers = {"down": nn.Conv2d(1, 4, 3, (1, 2), (0, 1)), "up": nn.ConvTranspose2d(4, 1, (2, 3), (1, 2), 1)}
    layers |= {"gain": nn.Parameter(torch.rand(4, 1, 9)), "slope": nn.Parameter(torch.rand(4))}
    shapes = {"x": (1, BINS, 2), "cache": (1, 2 * BINS + 42)}
    return Net(forward, gru=nn.GRUCell(4, 6), gate=nn.Linear(6, 4), **layers), shapes


def cached_attention():
    """Keys and values in a ring, with a counter that places them and masks the slots not yet written."""

    def forward(net, x, keys, values, count):
        query, key, value = net.project(net.norm(x)).view(1, 3, 2, 1, 4).unbind(1)
        slot = (count % 6).long().view(1, 1, 1, 1).expand(1, 2, 1, 4)
        keys, values = keys.scatter(2, slot, key), values.scatter(2, slot, value)
        allowed = (torch.arange(6) <= count).view(1, 1, 1, 6)
        heard = functional.scaled_dot_product_attention(query, keys, values, allowed)
        return x + functional.gelu(heard.flatten(1)), keys, values, count + 1

    shapes = {"x": (1, 8), "past_key": (1, 2, 6, 4), "past_value": (1, 2, 6, 4), "count": (1,)}
    return Net(forward, norm=nn.LayerNorm(8), project=nn.Linear(8, 24)), shapes


def cumulative_norm():
    """Its sums grow for as long as it runs."""

    def forward(net, x, sums, squares, count):
        x = net.encode(x).relu()
        sums, squares, count = sums + x.sum(1, True), squares + x.square().sum(1, True), count + 12
        mean = sums / count
        return net.decode((x - mean) / (squares / count - mean**2 + 1e-5).sqrt()), sums, squares, count

    shapes = {"x": (1, 8), "a": (1, 1), "b": (1, 1), "d": (1, 1)}
    return Net(forward, encode=nn.Linear(8, 12), decode=nn.Linear(12, 8)), shapes


def waveform_to_waveform():
    """Its own transforms as matrices, with buffers for the samples before and the overlap after."""

    def forward(net, x, buffer, overlap, h, c):
        frame = torch.cat([buffer, x], 1)
        code = net.analyse(frame)
        h, c = net.lstm(torch.log1p(code.abs()), (h, c))
        frame = net.synthesise(code * net.mask(h).sigmoid()) + functional.pad(overlap, (0, 4))
        return frame[:, :4], torch.cat([buffer[:, 4:], x], 1), frame[:, 4:], h, c

    layers = {"analyse": nn.Linear(16, 20, False), "synthesise": nn.Linear(20, 16, False)}
    shapes = {"x": (1, 4), "a": (1, 12), "b": (1, 12), "d": (1, 10), "e": (1, 10)}
    return Net(forward, lstm=nn.LSTMCell(20, 10), mask=nn.Linear(10, 20), **layers), shapes


def keyword_head():
    """Pooling in three dimensions, a local norm, and the mean of the best scores."""

    def forward(net, x):
        x = functional.local_response_norm(net.conv(x).relu().flatten(2, 3), 3)
        scores = net.head(functional.max_pool2d(x, 2, 1, dilation=2).flatten(1)).sigmoid()
        return (scores.topk(3).values.mean(1),)

    return Net(forward, conv=nn.Conv3d(1, 4, 2), head=nn.Linear(32, 6)), {"x": (1, 1, 3, 4, 5)}


CASES = [
    deep_filter,
    dual_path,
    searched_unet,
    cached_attention,
    cumulative_norm,
    waveform_to_waveform,
    keyword_head,
]


def exported(case, path):
    """Names of one letter give no hint that they are state."""
    torch.manual_seed(0)
    network, shapes = case()
    following = (f"z{name}" if len(name) == 1 else f"next_{name.split('_')[-1]}" for name in list(shapes)[1:])
    names = {"input_names": list(shapes), "output_names": ["y", *following]}
    return network, export(network, shapes.values(), path, **names)
