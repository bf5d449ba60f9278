"""`make bench`: both back ends on the emulated board, beside the peers' figures and our targets."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from bench_imports import FLOAT_C, SETTINGS, samples_for
from bench_models import MODELS
from tflite_builder import Builder

from ossicle import api
from ossicle.audio.files import read_audio, write_audio
from ossicle.audio.recording import DEMO_BODY, DEMO_MIC
from ossicle.compiler.importers import SUFFIXES, import_model
from ossicle.compiler.target import load_core
from ossicle.device import qemu
from ossicle.device.site import Site
from ossicle.models.store import shipped_names
from ossicle.reporting.gates import markdown_table
from ossicle.reporting.report import Report
from ossicle.reporting.tables import Table, print_tables
from ossicle.support import atomic
from ossicle.support.errors import CheckError, InputError, OssicleError

DOCS = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
START, END = "<!-- make bench UPDATE=1 writes from here -->\n", "<!-- to here -->\n"
OTHER_RATIOS = [("launet-v2", 0.25), ("launet-v2", 0.65), ("duet", 0.15), ("phoncon-mamba", 0.7)]
RATE = 16_000


@dataclass(frozen=True)
class Peer:
    """TFLite Micro with CMSIS-NN, and ST's X-CUBE-AI on silicon. docs/benchmarks.md has their sources."""

    instructions: int
    flash_bytes: int
    st_cycles_a_mac: float | None = None


PEERS = {
    "launet-v2 dense": Peer(9_543_000, 389_000),
    "phoncon-mamba dense": Peer(2_301_000, 343_000),
    "kws_ref_model": Peer(7_280_000, 166_000, 1.19),
    "pretrainedResnet_quant": Peer(28_470_000, 202_000, 0.91),
    "ad01_int8": Peer(573_000, 329_000, 1.30),
    "dtln_noise_suppression": Peer(753_000, 446_000),
}


def instructions(report: Report) -> float:
    return report.stages["inference"].instructions_mean or 0


def cycles(report: Report) -> float:
    return report.stages["inference"].cycles_max


FIGURES: dict[str, Callable[[Report], float]] = {
    "inference, instructions": instructions,
    "inference, cycles": cycles,
    "cycles a MAC": lambda report: cycles(report) / report.macs,
    "STFT, cues and inverse STFT, cycles": lambda report: sum(
        timing.cycles_max for stage, timing in report.stages.items() if stage != "inference"
    ),
    "whole hop, cycles for 16 ms": lambda report: report.total.cycles_max * 16 / report.hop_ms,
    "whole hop, instructions": lambda report: report.total.instructions_mean,
    "worst hop, cycles a second": lambda report: report.total.cycles_max * 1000 / report.hop_ms,
    "flash, KiB": lambda report: report.flash_bytes / 1024,
    "RAM, KiB": lambda report: report.ram_bytes / 1024,
    "latency, ms": lambda report: report.latency_ms,
}
# Model, figure, our target, and the published figure where there is one.
TARGETS = [
    ("launet-v2 dense", "inference, instructions", 2_380_000, None),
    ("launet-v2 dense", "inference, cycles", 1_700_000, 10_450_000),
    ("launet-v2 pruned", "inference, cycles", 800_000, 5_840_000),
    ("launet-v2 pruned", "STFT, cues and inverse STFT, cycles", 120_000, 690_000),
    ("launet-v2 pruned", "flash, KiB", 76, 153.7),
    ("launet-v2 pruned", "RAM, KiB", 75, 151.2),
    ("launet-v2 pruned", "latency, ms", 80, 176),
    ("phoncon-mamba dense", "inference, instructions", 460_000, None),
    ("phoncon-mamba dense", "inference, cycles", 400_000, None),
    ("duet pruned", "whole hop, cycles for 16 ms", 550_000, None),
    ("duet pruned", "flash, KiB", 150, None),
    ("duet pruned", "RAM, KiB", 150, None),
    ("duet pruned", "latency, ms", 48, None),
    ("duet-wide pruned", "worst hop, cycles a second", 64_000_000, None),
    ("duet-wide pruned", "flash, KiB", 200, None),
    ("duet-wide pruned", "RAM, KiB", 64, None),
    ("duet-wide pruned", "latency, ms", 22.5, None),
    ("duet-tiny pruned", "whole hop, instructions", 200_000, None),
    ("duet-tiny pruned", "flash, KiB", 64, None),
    ("kws_ref_model", "inference, instructions", 3_640_000, None),
    ("kws_ref_model", "cycles a MAC", 1.19, 1.19),
    ("pretrainedResnet_quant", "inference, instructions", 14_200_000, None),
    ("pretrainedResnet_quant", "cycles a MAC", 0.91, 0.91),
    ("ad01_int8", "inference, instructions", 380_000, None),
    ("dtln_noise_suppression", "inference, instructions", 550_000, None),
    ("MobileNet v1 0.25, 60% of late filters zero", "inference, instructions", 8_490_000, None),
    *((name, "inference, instructions", 1_500_000, None) for name in ("gtcrn.onnx", "gtcrn_simple.onnx")),
    *((name, "RAM, KiB", 96, None) for name in ("gtcrn.onnx", "gtcrn_simple.onnx")),
    *((name, "inference, instructions", count / 4, None) for name, count in FLOAT_C.items()),
]

OTHER_CORES = {"M4F": "cortex-m4f", "M33": "cortex-m33", "M55": "cortex-m55"}
ON_OTHER_CORES = ["duet", "launet-v2", "phoncon-lstm", "phoncon-mamba"]
PUBLIC_ON_OTHER_CORES = ["kws_ref_model", "pretrainedResnet_quant"]

type Jobs = dict[str, Callable[..., Report]]
type Results = dict[str, list[Report]]
"""By model, the report of each back end, with `tuned` first."""


def measure(jobs: Jobs, only: str, backends: tuple[str, ...] = ("tuned", "cmsis-nn")) -> Results:
    results = {}
    for name, job in jobs.items():
        if only in name:
            print(f"Measuring {name}", file=sys.stderr)
            results[name] = [job(backend=backend) for backend in backends]
            if inexact := [report.backend for report in results[name] if not report.bit_exact]:
                raise CheckError(f"{name}: the {inexact[0]} firmware differs from the integer interpreter")
    return results


def import_jobs(files: list[Path], scratch: Path) -> Jobs:
    def job(path: Path, backend: str) -> Report:
        settings, calibration = SETTINGS.get(path.stem, {}), scratch / f"{path.name}.npz"
        np.savez(calibration, *samples_for(path.stem, import_model(path, **settings)).values())
        model = api.UserModel(path, calibration, **settings)
        return api.bench_user_model(model, scratch / "out", backend=backend)

    return {path.name: partial(job, path) for path in files}


def other_core_jobs(public: list[Path], scratch: Path) -> Jobs:
    models = [*(path for path in public if path.stem in PUBLIC_ON_OTHER_CORES), *ON_OTHER_CORES]
    return {
        f"{Path(model).stem} on the {label}": partial(
            api.bench_user_model,
            api.UserModel(model, timing_only=isinstance(model, str)),
            scratch / "out",
            target=Site.choose(core=core),
        )
        for model in models
        for label, core in OTHER_CORES.items()
        if load_core(core).timing or shutil.which(qemu.PROGRAM)
    }


def groups_of_jobs(public: list[Path], scratch: Path) -> dict[str, Jobs]:
    clip = {"body": scratch / "body.wav", "mic": scratch / "mic.wav"}
    for source, excerpt in zip((DEMO_BODY, DEMO_MIC), clip.values(), strict=True):
        write_audio(excerpt, read_audio(source, RATE)[RATE : 2 * RATE], RATE)

    def shipped(name: str, prune: float | None) -> Callable[..., Report]:
        return partial(api.profile, name, prune=prune, timing_only=True, **clip)

    def imported(path: Path) -> Callable[..., Report]:
        return partial(api.bench_user_model, api.UserModel(path), scratch / "out")

    def made_up(build: Callable[[Builder], int]) -> Callable[..., Report]:
        model = Builder()
        return imported(model.save(scratch / f"{build.__name__}.tflite", build(model)))

    variants = {"dense": 0.0, "pruned": None}
    return {
        "Shipped models": {
            f"{name} {variant}": shipped(name, prune)
            for name in shipped_names()
            for variant, prune in variants.items()
        },
        "Public int8 models": {path.stem: imported(path) for path in public},
        "Other shapes": {
            **{f"{name} pruned by {prune:.0%}": shipped(name, prune) for name, prune in OTHER_RATIOS},
            **{str(build.__doc__): made_up(build) for build in MODELS},
        },
    }


def number(value: float | None) -> str:
    return (
        "-"
        if value is None
        else f"{value:,.0f}"
        if value >= 1000
        else f"{value:.3g}"
        if value < 10
        else f"{value:.4g}"
    )


def back_end_table(title: str, results: Results) -> Table:
    header = ["model", "MACs", "instructions", "cycles", "cycles a MAC", "flash KiB", "RAM KiB"]
    header += ["cmsis-nn instructions", "cmsis-nn cycles", "fewer instructions", "fewer cycles"]
    rows = []
    for name, (tuned, cmsis) in results.items():
        counts = [tuned.macs, instructions(tuned), cycles(tuned)]
        rows.append(
            [
                name,
                *(f"{count:,.0f}" for count in counts),
                f"{cycles(tuned) / max(tuned.macs, 1):.2f}",
                *(f"{size / 1024:.1f}" for size in (tuned.flash_bytes, tuned.ram_bytes)),
                *(f"{figure(cmsis):,.0f}" for figure in (instructions, cycles)),
                *(f"{figure(cmsis) / figure(tuned):.2f}x" for figure in (instructions, cycles)),
            ]
        )
    return Table(f"{title} (cycles are estimates)", header, rows)


def import_table(results: Results) -> Table:
    header = ["model", "MACs", "instructions", "cycles", "flash KiB", "RAM KiB", "accuracy dB"]
    rows = [
        [
            name,
            *(f"{count:,.0f}" for count in (ours.macs, instructions(ours), cycles(ours))),
            *(f"{size / 1024:.1f}" for size in (ours.flash_bytes, ours.ram_bytes)),
            "-" if ours.accuracy_db is None else f"{ours.accuracy_db:.1f}",
            number(peer := FLOAT_C.get(name)),
            f"{peer / instructions(ours):.2f}x" if peer else "-",
        ]
        for name, (ours,) in results.items()
    ]
    header += ["float C instructions", "ours fewer by"]
    return Table("Imported float models (cycles are estimates)", header, rows)


def other_core_table(results: Results) -> Table:
    rows = []
    for name, reports in results.items():
        unit, figure = ("cycles", cycles) if cycles(reports[0]) else ("instructions", instructions)
        tuned, cmsis = map(figure, reports)
        rows.append([name, unit, f"{tuned:,.0f}", f"{cmsis:,.0f}", f"{cmsis / tuned:.2f}x"])
    header = ["model", "counted in", "tuned", "cmsis-nn", "fewer by"]
    return Table("Other cores (cycles are estimates)", header, rows, text_columns=2)


def peer_table(results: Results) -> Table:
    header = [
        "model",
        "TFLite Micro instructions",
        "ours fewer by",
        "TFLite Micro flash KiB",
        "ours smaller by",
    ]
    rows = [
        [
            name,
            f"{peer.instructions:,}",
            f"{peer.instructions / instructions(results[name][0]):.2f}x",
            f"{peer.flash_bytes / 1024:.0f}",
            f"{peer.flash_bytes / results[name][0].flash_bytes:.2f}x",
            number(peer.st_cycles_a_mac),
        ]
        for name, peer in PEERS.items()
        if name in results
    ]
    return Table("Against the peers", [*header, "ST cycles a MAC"], rows)


def target_table(results: Results) -> Table:
    rows = []
    for name, figure, target, published in TARGETS:
        if name in results:
            value = FIGURES[figure](results[name][0])
            rows.append(
                [
                    name,
                    figure,
                    *map(number, (value, target, published)),
                    "met" if value <= target else "missed",
                ]
            )
    header = ["model", "figure", "ours", "target", "published", "result"]
    return Table("Targets (our cycles are estimates)", header, rows, text_columns=2)


def run(folder: Path | None, imports: Path | None, only: str, update_docs: bool) -> None:
    public = sorted(folder.glob("*.tflite")) if folder else []
    if folder and not public:
        raise InputError(f"{folder} holds no .tflite files")
    floats = sorted(path for path in imports.rglob("*") if path.suffix in SUFFIXES) if imports else []
    if update_docs and (only or not public or not floats):
        raise InputError("the docs hold every row: give the folders of models, and leave out --only")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        groups = {title: measure(jobs, only) for title, jobs in groups_of_jobs(public, scratch).items()}
        imported = measure(import_jobs(floats, scratch), only, backends=("tuned",))
        on_other_cores = measure(other_core_jobs(public, scratch), only)
    everything = {name: each for results in (*groups.values(), imported) for name, each in results.items()}
    tables = [*map(back_end_table, groups, groups.values(), strict=True), import_table(imported)]
    tables += [other_core_table(on_other_cores), peer_table(everything)]
    print_tables([*tables, target_table(everything)])
    if update_docs:
        text = DOCS.read_text(encoding="utf-8")
        generated = "\n".join(map(markdown_table, tables))
        atomic.write_text(
            DOCS, f"{text.partition(START)[0]}{START}\n{generated}\n{END}{text.partition(END)[2]}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a folder of int8 .tflite models")
    parser.add_argument("--imports", type=Path, metavar="FOLDER", help="a folder of float models")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the models whose name holds this")
    parser.add_argument(
        "--update-docs", action="store_true", help=f"also rewrite the tables in docs/{DOCS.name}"
    )
    try:
        run(**vars(parser.parse_args()))
    except OssicleError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
