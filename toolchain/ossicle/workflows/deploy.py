"""A model to measured firmware, with its exports and its reports in one folder."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ossicle.audio.files import Samples, write_audio
from ossicle.audio.hearing import Hears
from ossicle.audio.recording import DEMO, DEMO_CLEAN, Recording
from ossicle.device.site import Site
from ossicle.device.wiring import SensorWiring
from ossicle.models.frontends.base import FrontEnd
from ossicle.reporting.budget import Budget, check_report
from ossicle.reporting.report import Report
from ossicle.support.atomic import write_text
from ossicle.support.errors import InputError, ToolError
from ossicle.support.publishing import (
    PAGE_FILE,
    REPORT_FILE,
    check_publishable,
    publish,
    staging,
    write_files,
)
from ossicle.workflows.accuracy import check_accuracy
from ossicle.workflows.build import Build
from ossicle.workflows.export import Exports, stage_exports
from ossicle.workflows.folders import source_from
from ossicle.workflows.live import LiveBuild
from ossicle.workflows.measure import check_recording, describe_build, run_firmware

_AUDIO_FILE = "enhanced.wav"


class NotRunError(ToolError):
    """The firmware was built and its budgets checked, but no board ran it."""

    def __init__(self, cause: ToolError, report: Report) -> None:
        super().__init__(str(cause))
        self.report = report


def deploy(
    build: Build,
    site: Site,
    out: Path,
    *,
    recording: Recording = DEMO,
    budget: Budget | None = None,
    tflite: bool = True,
    wiring: SensorWiring | None = None,
) -> Report:
    """The report's `limits` say whether it passed. A failure leaves the results in `out` as they were.

    With `wiring`, the firmware that is delivered, and left on a board, is the live one.
    """
    stage, live = partial(stage_exports, tflite=tflite), LiveBuild.of(build, wiring) if wiring else None
    return _deliver(build, site, out, stage, recording, budget, page=True, live=live)


def bench(build: Build, site: Site, out: Path, *, budget: Budget | None = None) -> Report:
    """As `deploy`, for the network alone, and with its C in place of the exports and the page."""

    def stage_network(build: Build, folder: Path) -> Exports:
        write_files(folder / "network", build.library().files)
        return Exports({"c_arrays": "network/model_network.c"})

    bare = replace(build, model=replace(build.model, front_end=None))
    return _deliver(bare, site, out, stage_network, DEMO, budget, page=False)


def _deliver(
    build: Build,
    site: Site,
    out: Path,
    stage: Callable[[Build, Path], Exports],
    recording: Recording,
    budget: Budget | None,
    *,
    page: bool,
    live: LiveBuild | None = None,
) -> Report:
    model, front_end = build.model, build.model.front_end
    check_recording(recording, front_end)
    given = [*model.given_files, *(recording.files(front_end.hears) if front_end else [])]
    with staging(out) as folder:
        profiled = build.firmware(folder)
        firmware = live.firmware(folder) if live else profiled
        accuracy = check_accuracy(build, recording)
        exports = stage(build, folder)
        check_publishable(folder, out, given)  # Before a board is flashed.
        notes = [*exports.notes, *accuracy.notes, *model.notes]
        fault = None
        try:
            if live:
                outcome = live.run(firmware, profiled, site, recording)
                notes += outcome.report.notes
            else:
                outcome = run_firmware(build, firmware, site, recording)
            report, audio = outcome.report, outcome.audio
        except ToolError as error:
            if site.emulate:
                raise
            report, audio, fault = describe_build(build, firmware), None, error
            notes.append(f"built but not run, so not timed: {fault}")
            out = out / "not-run" if _holds_a_measurement(out) else out
        if report.why_untimed and not fault:
            notes.append(f"time is not checked: {report.why_untimed}")

        names: dict[str, str | None] = {"elf": firmware.elf.name}
        if front_end:
            names["wav"] = None if audio is None else _AUDIO_FILE
            if audio is not None:
                write_audio(folder / _AUDIO_FILE, audio, front_end.rate)
        names |= exports.artifacts | {"report": REPORT_FILE} | ({"html": PAGE_FILE} if page else {})
        report.artifacts, report.notes = Exports(names).under(out).artifacts, notes
        report.quantisation_snr_db = accuracy.by_layer_db
        report.accuracy_db, report.min_accuracy_db = accuracy.worst_db, model.min_accuracy_db
        report.limits = check_report(report, replace(budget or Budget(), timing_only=True))
        if page:
            write_text(folder / PAGE_FILE, _page(report, front_end, recording, audio))
        report.save(folder / REPORT_FILE)
        publish(folder, out, given, source_from(out, model.source))
    if fault:
        raise NotRunError(fault, report) from fault
    return report


def _holds_a_measurement(out: Path) -> bool:
    with suppress(OSError, InputError):
        return Report.load(out / REPORT_FILE).measured_on is not None
    return False


def _page(report: Report, front_end: FrontEnd | None, recording: Recording, audio: Samples | None) -> str:
    from ossicle.reporting.page import render_page

    if front_end is None:
        return render_page(report, {}, rate=0)
    rate, origin = front_end.rate, " (synthetic demo clip)" if recording == DEMO else ""
    names = front_end.hears.pick(f"Before: body sensor{origin}", f"Before: microphone{origin}")
    signals = dict(zip(names, recording.read(rate, front_end.hears), strict=True))
    if audio is not None:
        signals["After: the firmware's output"] = audio
    if recording == DEMO:
        signals[f"Clean speech{origin}"] = Recording(DEMO_CLEAN).read(rate, Hears.BODY)[0]
    return render_page(report, signals, rate)
