"""Wraps a compiled network in its signal front end, as C."""

from dataclasses import replace

from ossicle.compiler.driver import CompiledNetwork
from ossicle.compiler.emitter import array_text
from ossicle.compiler.kernel import c_type
from ossicle.formats.library.tables import signal_constants
from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.plain import PlainFrontEnd
from ossicle.support.includes import included_headers
from ossicle.support.paths import FIRMWARE
from ossicle.support.templates import Templates

_SIGNAL = FIRMWARE / "signal"
TEMPLATES = Templates(FIRMWARE / "library", _SIGNAL)


def generate_library(front_end: FrontEnd, compiled: CompiledNetwork, prefix: str = "model") -> dict[str, str]:
    """File names and their text. `compiled` must have been made with the same prefix."""
    if prefix != compiled.prefix:
        raise ValueError(f"the network was compiled with the prefix {compiled.prefix!r}, not {prefix!r}")
    if compiled.inputs[0].format.bits == 32:
        assert isinstance(front_end, PlainFrontEnd), "no other front end writes 32-bit inputs"
        front_end = replace(front_end, taken=replace(front_end.taken, number_type="int32"))
    return compiled.files | signal_files(front_end, prefix)


def signal_files(front_end: FrontEnd, prefix: str = "model") -> dict[str, str]:
    """All of the library but its network."""
    scalars, tables = signal_constants(front_end)
    frames = 2 if scalars["paired_frames"] else 1
    values = {
        **scalars,
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "kind": front_end.kind,
        "hears": front_end.hears,
        "rate": front_end.rate,
        "bins": front_end.framing.bins,
        "frames": frames,
        "work": frames * max(front_end.framing.bins, front_end.framing.window // 2),
        # A lone frame that the front end leaves as it is can be blended into what is played.
        "spectra": 2 if front_end.keeps_dc else frames,
        "history_hops": front_end.framing.window // front_end.hop + front_end.lookahead_hops,
        "delay_samples": front_end.delay_samples,
        "input_count": len(front_end.inputs),
        "output_count": len(front_end.outputs),
        "scalars": {
            name: f"{value!r}f" if isinstance(value, float) else value for name, value in scalars.items()
        },
        "tables": [
            {"name": name, "type": c_type(table.dtype), "count": table.size, "text": array_text(table)}
            for name, table in tables.items()
        ],
    }
    generated = {
        f"{prefix}{ending}": TEMPLATES.render(f"model{ending}.j2", **values)
        for ending in (".h", ".c", "_signal_tables.h")
    }
    headers = included_headers(generated.values(), [_SIGNAL, FIRMWARE / "include"])
    return generated | {path.name: text for path, text in headers.items()}
