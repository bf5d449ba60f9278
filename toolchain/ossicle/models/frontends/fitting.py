"""Makes a plain front end of a [frontend] table, and fits it to the shapes of a network's tensors."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from ossicle.audio.corpora.names import find_role
from ossicle.models.frontends.framing import Framing, FramingOptions
from ossicle.models.frontends.plain import USUAL_FRAMING, USUAL_MELS, PlainFrontEnd, Plane, Tensors, kept_bins

Shapes = Mapping[str, Sequence[int]]
FlatLayout = Literal["planes", "interleaved"]

_COMPLEX = ("spectrum", "complex-mask")
_IMAGINARY = re.compile(r"imag|(?<![a-z])im?(?![a-z])", re.IGNORECASE)
_HOW_TO_NAME = 'in [model], as in state = {h_in = "h_out"} or constant = {rate = 16000}'
_ONLY_FOR = {
    "mels": ("mel",),
    "mel_style": ("mel",),
    "log": ("log-power", "mel"),
    "log_floor": ("log-power", "mel"),
    "drop": ("spectrum", "magnitude", "log-power"),
}


def plain_front_end(options: FramingOptions) -> PlainFrontEnd:
    """For a network that takes one flat tensor and gives one, each a plane after another."""
    if not (options.input and options.output):
        raise ValueError('a network of your own needs `input` and `output` here, as in input = "magnitude"')
    for key, kinds in _ONLY_FOR.items():
        if getattr(options, key) is not None and options.input not in kinds:
            raise ValueError(f"{key} goes with an input of {' or '.join(kinds)}")
    if options.lookahead and len(options.heard) > 1:
        raise ValueError("lookahead is for a network that hears one input")
    framing = _framings(options)[0]
    length = _input_length(framing, options, options.mels or USUAL_MELS)
    return PlainFrontEnd(
        framing,
        lookahead_hops=options.lookahead or 0,
        options=options,
        taken=_in_channel_order(Tensors.flat("features", _input_planes(options), length), options),
        given=Tensors.flat("output", _output_planes(options), _output_length(framing, options)),
    )


def fitted(
    front_end: PlainFrontEnd,
    inputs: Shapes,
    outputs: Shapes,
    flat: FlatLayout | None,
    played: Sequence[str] = (),
) -> PlainFrontEnd:
    """The shapes settle what the table leaves open: the FFT's size, the mels, and how much of a frame is
    given. `played` names the outputs to use, where several would fit. Raises ValueError."""
    options, count = front_end.options, _input_planes(front_end.options)
    mels = options.mels or sum(map(math.prod, inputs.values())) // count
    named = _by_meaning(inputs, options.heard)
    has_inputs = False
    for framing in _framings(options):
        taken = _found(inputs, named, count, _input_length(framing, options, mels), flat)
        if taken is None:
            continue
        has_inputs = True
        lengths = [_output_length(framing, options)] + [mels] * (
            options.input == "mel" and options.output == "mask"
        )
        for length in lengths:
            if given := _chosen_output(outputs, played, options, length, flat):
                return replace(
                    front_end, framing=framing, taken=_in_channel_order(taken, options), given=given
                )
    side, shapes, wanted = (
        ("output", outputs, front_end.given) if has_inputs else ("input", inputs, front_end.taken)
    )
    listed = " and ".join(f"{name!r} of {list(shape)}" for name, shape in shapes.items())
    size = " x ".join(str(size) for size in (len(wanted.planes), wanted.length) if size > 1)
    cause = (
        f'with this [frontend], {side} = "{getattr(options, side)}" is {size} values a hop, but the network'
    )
    if side == "input" and len(inputs) > 1:
        raise ValueError(f"{cause} takes {listed}; name any that are state or constants {_HOW_TO_NAME}")
    one_short = not options.drop and any(front_end.framing.bins in shape for shape in shapes.values())
    advice = '; if it leaves a bin out, say which with drop = "dc" or "nyquist"'
    advice *= one_short and getattr(options, side) != "waveform"
    raise ValueError(f"{cause} {'gives' if has_inputs else 'takes'} {listed}{advice}")


def _framings(options: FramingOptions) -> list[Framing]:
    """Those that the table allows, the likeliest first."""
    usual = USUAL_FRAMING
    if options.input == "waveform":
        usual = replace(usual, taper="none")
    window = options.window or (options.hop if options.input == "waveform" else None) or usual.window
    hop = options.hop or (window if options.input == "waveform" else window // 2)
    if hop % 4 or window % 4 or window < max(hop, 32):
        raise ValueError(
            f"the window is {window} and the hop {hop}: both must be multiples of 4, and the window no "
            "shorter than the hop or than 32"
        )
    rate, taper, lead = options.rate or usual.rate, options.taper or usual.taper, -window % hop
    first = Framing(rate, window + lead, hop, taper, options.synthesis, lead=lead)
    framings = [first]
    if not options.input == options.output == "waveform":
        with suppress(ValueError):  # The FFT has no such size.
            framings.insert(0, replace(first, padded=False))
    if options.output == "waveform" and taper == "none" and not options.synthesis:
        # Whole frames add up evenly only if they are whole hops.
        framings = framings * (not lead) + [replace(each, synthesis=hop) for each in framings]
    return framings


def _input_planes(options: FramingOptions) -> int:
    return len(options.heard) * (1 + (options.input in _COMPLEX))


def _output_planes(options: FramingOptions) -> int:
    return 1 + (options.output in _COMPLEX)


def _input_length(framing: Framing, options: FramingOptions, mels: int) -> int:
    return {"waveform": framing.frame_length, "mel": mels}.get(
        options.input or "", len(kept_bins(framing, options))
    )


def _output_length(framing: Framing, options: FramingOptions) -> int:
    return framing.played_of_frame if options.output == "waveform" else len(kept_bins(framing, options))


def _in_channel_order(tensors: Tensors, options: FramingOptions) -> Tensors:
    half = len(tensors.planes) // 2 if options.heard == ("mic", "body") else 0
    return replace(tensors, planes=tensors.planes[half:] + tensors.planes[:half])


def _by_meaning(shapes: Shapes, heard: Sequence[str]) -> list[str]:
    """Converters reorder tensors, so names such as `mic` and `imag` count for more than a file's order."""
    roles = {name: "body" if role.kind == "body" else "mic" for name in shapes if (role := find_role(name))}
    told = len(roles) == len(shapes) and set(roles.values()) == set(heard)
    if len(heard) > 1 and len(shapes) > 2 and not told:
        return list(shapes)
    return sorted(shapes, key=lambda name: (told and heard.index(roles[name]), bool(_IMAGINARY.search(name))))


def _chosen_output(
    shapes: Shapes, played: Sequence[str], options: FramingOptions, length: int, flat: FlatLayout | None
) -> Tensors | None:
    count = _output_planes(options)
    if played:
        return _found(shapes, played, count, length, flat)
    for number in range(1, count + 1):
        groups = itertools.combinations(_by_meaning(shapes, ()), number)
        fits = {names: found for names in groups if (found := _found(shapes, names, count, length, flat))}
        if len(fits) > 1:
            names = ", ".join(map(repr, dict.fromkeys(itertools.chain(*fits))))
            raise ValueError(
                f"several outputs could be the {options.output}: "
                f"choose from {names} with outputs = [...] in [model]"
            )
        if fits:
            return next(iter(fits.values()))
    return None


def _found(
    shapes: Shapes, names: Sequence[str], count: int, length: int, flat: FlatLayout | None
) -> Tensors | None:
    sizes = {name: math.prod(shape) for name, shape in shapes.items()}
    if sum(sizes[name] for name in names) != count * length:
        return None
    planes = [
        Plane(list(shapes).index(name), *place)
        for name in names
        for place in _places(name, shapes[name], length, flat)
    ]
    return Tensors(tuple(sizes.items()), tuple(planes), length) if len(planes) == count else None


def _places(
    name: str, shape: Sequence[int], length: int, flat: FlatLayout | None
) -> Iterator[tuple[int, int]]:
    """The start and stride of each plane in a tensor."""
    count, left_over = divmod(size := math.prod(shape), length)
    if left_over:
        return
    if count > 1 and max(shape) == size:
        if flat is None:
            raise ValueError(
                f"{name!r} holds {count} values for each of {length} along one axis: say in [model] whether "
                'layout = "planes" (one after another) or "interleaved"'
            )
        shape = (count, length) if flat == "planes" else (length, count)
    if count == 1:
        yield 0, 1
    elif length in shape:
        axis = list(shape).index(length)
        for start in np.arange(size).reshape(shape).take(0, axis).ravel().tolist():
            yield start, math.prod(shape[axis + 1 :])
