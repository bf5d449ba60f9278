"""Runs firmware, and reports what each stage and layer cost and whether it was bit-exact."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from ossicle.audio.files import Samples, read_audio, write_audio
from ossicle.audio.recording import DEMO, Recording
from ossicle.compiler.interpreter import Interpreter
from ossicle.compiler.target import Role, Target
from ossicle.device.build import Firmware
from ossicle.device.link import Cost, Hop, Link
from ossicle.device.processor import BoardProcessor
from ossicle.device.site import Site
from ossicle.reporting.footprint import read_footprint
from ossicle.reporting.own_board import on_own_board
from ossicle.reporting.report import STAGES, Region, Report, Timing, Width
from ossicle.support.cache import cached, file_digest, source_digest
from ossicle.support.errors import InputError
from ossicle.support.progress import say
from ossicle.workflows.accuracy import quantised
from ossicle.workflows.build import Build
from ossicle.workflows.engines import AudioStream, StreamingEngine
from ossicle.workflows.manifest import Manifest
from ossicle.workflows.samples import recording_identity

LONGEST_RECORDING_SECONDS = 120
# With no recording: enough for state to be carried, and for caches to fill.
_FEWEST_CALLS = 4
_CALLS_ON_ZEROS = 32
_RUN_SOURCES = ("workflows", "device", "reporting", "audio")


@dataclass(frozen=True)
class Outcome:
    report: Report
    audio: Samples | None
    """What firmware with a front end produced, aligned with the input."""


def check_recording(recording: Recording, stream: AudioStream | None) -> None:
    if stream is None:
        if recording != DEMO:
            raise InputError("this model has no audio front end, so it cannot take --body or --mic")
    elif recording.length(stream.rate, stream.hears) > LONGEST_RECORDING_SECONDS * stream.rate:
        raise InputError(
            f"{recording.files(stream.hears)[0]}: profiling takes up to {LONGEST_RECORDING_SECONDS} s of "
            "audio; `ossicle enhance --engine firmware` takes any length"
        )


def _timing_of(hops: Sequence[Sequence[Cost]]) -> Timing:
    """Of the sum of each hop's costs."""

    def sums(counts: list[list[int | None]]) -> list[int]:
        return [sum(filter(None, hop)) for hop in counts if None not in hop]

    return Timing.of(
        sums([[cost.cycles for cost in hop] for hop in hops]),
        sums([[cost.instructions for cost in hop] for hop in hops]),
    )


def _on_target(target: Target) -> dict[str, object]:
    return {"board": target.name, "core": target.core.name, "clock_hz": target.clock_hz, "measured_on": None}


def _hop_times(stream: AudioStream | None) -> dict[str, object]:
    return {"hop_ms": 1000 * stream.hop / stream.rate, "latency_ms": stream.latency_ms} if stream else {}


def describe_build(build: Build, firmware: Firmware) -> Report:
    """All that is known of firmware before it runs."""
    model = build.model
    facts = ("params", "macs", "prune", "fine_tuned", "source", "weights_hash")
    return Report.model_validate(
        {
            "model": model.name,
            **{fact: getattr(model, fact) for fact in facts},
            "widths": {name: Width(dense=dense, pruned=kept) for name, (dense, kept) in model.widths.items()},
            "backend": build.backend,
            "optimise": build.optimise,
            "layers": build.library().layers,
            "build_hash": firmware.build_hash,
            **_on_target(build.target),
            **_hop_times(model.front_end),
            **vars(read_footprint(firmware.kept_elf, build.target)),
        }
    )


def _with_timings(built: Report, link: Link, hops: list[Hop], bit_exact: bool | None) -> Report:
    info, stages = link.info(), STAGES if built.hop_ms else ["inference"]
    measured = {
        "measured_on": info.measured_on,
        "clock_hz": info.clock_hz,
        "stack_bytes": info.stack_bytes,
        "hops": len(hops),
        "stages": {stage: _timing_of([[hop.stages[stage]] for hop in hops]) for stage in stages},
        "total": _timing_of([[hop.stages[stage] for stage in stages] for hop in hops]),
        "layers": [
            layer.model_copy(update={"timing": _timing_of([[hop.layers[index]] for hop in hops])})
            for index, layer in enumerate(built.layers)
        ],
        "bit_exact": bit_exact,
    }
    return Report.model_validate(built.model_dump() | measured)


def _play(link: Link, stream: AudioStream, recording: Recording, capture: bool) -> tuple[list[Hop], Samples]:
    processor = BoardProcessor(link, stream.hop, layers=True, capture=capture)
    audio = StreamingEngine(stream, processor).enhance(*recording.read(stream.rate, stream.hears))
    return processor.records, audio


def _measure(link: Link, build: Build, built: Report, recording: Recording) -> Outcome:
    compiled, audio = build.compiled, None
    if front_end := build.model.front_end:
        hops, audio = _play(link, front_end, recording, capture=True)
        inputs = [
            np.stack([np.frombuffer(hop.inputs[index], tensor.dtype) for hop in hops])
            for index, tensor in enumerate(compiled.inputs)
        ]
    else:
        # The worst call is one in which a layer that rests for most of them works.
        calls = max([_FEWEST_CALLS, *(getattr(node, "every", 0) + 1 for node in compiled.graph.nodes)])
        inputs = [
            values.take(range(calls), axis=0, mode="wrap") for values in quantised(build, build.model.samples)
        ]
        hops = [link.infer(tensors) for tensors in zip(*inputs, strict=True)]
    bit_exact = all(
        expected.tobytes() == b"".join(hop.outputs[index] for hop in hops)
        for index, expected in enumerate(Interpreter(compiled.graph).run(inputs))
    )
    return Outcome(_with_timings(built, link, hops, bit_exact), audio)


def run_firmware(build: Build, firmware: Firmware, site: Site, recording: Recording = DEMO) -> Outcome:
    """The emulator is deterministic, so its runs are cached like any stage. A board is always run."""
    model, front_end = build.model, build.model.front_end

    def run() -> Outcome:
        with site.connect(firmware) as link:
            say(f"Running on the {'emulated ' * site.emulate}{site.target.name}")
            return _measure(link, build, describe_build(build, firmware), recording)

    def run_into(folder: Path) -> None:
        outcome = run()
        outcome.report.save(folder / "report.json")
        if front_end and outcome.audio is not None:
            write_audio(folder / "enhanced.wav", outcome.audio, front_end.rate)

    if not site.emulate:
        return run()
    own_timing = Path(site.target.core.timing or "")
    inputs = [
        [firmware.build_hash, build.identity, model.name, model.source],
        front_end and recording_identity(recording, front_end.hears),
        own_timing.suffix == ".py" and file_digest(own_timing),
        source_digest(*_RUN_SOURCES),
    ]
    folder = cached("runs", inputs, run_into)
    audio = read_audio(folder / "enhanced.wav", front_end.rate) if front_end else None
    return Outcome(Report.load(folder / "report.json"), audio)


def profile(build: Build, site: Site, recording: Recording = DEMO) -> Report:
    """Build and run, and write nothing."""
    check_recording(recording, build.model.front_end)
    with tempfile.TemporaryDirectory() as folder:
        report = run_firmware(build, build.firmware(Path(folder)), site, recording).report
    report.notes = list(build.model.notes)
    return report


def profile_attached(site: Site, recording: Recording = DEMO) -> Report:
    """Profile the firmware that a board already holds, from what it says of itself."""
    target = site.target
    with site.connect(None) as link:
        try:
            manifest = Manifest.model_validate(link.manifest())
        except ValidationError as error:
            raise InputError("the board holds no audio firmware from `ossicle deploy`") from error
        description = manifest.description
        check_recording(recording, description)
        info = link.info()
        regions = [
            Region(
                name=name,
                kind="flash" if target.memories[name].role == Role.FLASH else "ram",
                used_bytes=used,
                size_bytes=target.memories[name].size,
            )
            for name, used in info.memory.items()
        ]
        built = Report.model_validate(
            {
                **manifest.model_dump(exclude={"version"}),
                **(description.model_dump() if description else {}),
                **_on_target(target),
                **_hop_times(description),
                **{
                    f"{kind}_bytes": sum(region.used_bytes for region in regions if region.kind == kind)
                    for kind in ("flash", "ram")
                },
                "build_hash": info.build_hash,
                "regions": regions,
                "stack_reserved_bytes": target.stack_bytes,
            }
        )
        if description:
            hops, _ = _play(link, description, recording, capture=False)
        else:
            zeros = [np.zeros(size, np.uint8) for size in link.input_bytes]
            hops = [link.infer(zeros) for _ in range(_CALLS_ON_ZEROS)]
        report = _with_timings(built, link, hops, bit_exact=None)
        return on_own_board(report, int(info.revision, 16)) if manifest.exported else report
