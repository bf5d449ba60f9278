"""Builds a model's live firmware, runs it, and measures it from pins to pins."""

from dataclasses import dataclass
from pathlib import Path
from time import sleep

import numpy as np

from ossicle.audio.files import Samples
from ossicle.audio.recording import Recording
from ossicle.device.build import Firmware
from ossicle.device.link import Info
from ossicle.device.live_layout import LiveLayout, from_decibels, live_board
from ossicle.device.live_link import LiveLink, LiveStatus
from ossicle.device.site import Site
from ossicle.device.wiring import SensorWiring
from ossicle.reporting.footprint import read_footprint
from ossicle.reporting.report import LiveRun
from ossicle.support.errors import InputError
from ossicle.support.progress import say
from ossicle.workflows.build import Build
from ossicle.workflows.measure import Outcome, run_firmware

_BOARD_SECONDS = 5
_PRESS_SECONDS = 0.05
# The probe is this much noise, and it is looked for until this long after it is due.
_PROBE_SECONDS = 0.05
_PROBE_LEVEL = 0.05
_LEAST_LIKENESS = 0.5


@dataclass(frozen=True)
class _Run:
    status: LiveStatus
    info: Info


@dataclass(frozen=True)
class LiveBuild:
    build: Build
    layout: LiveLayout
    latency_seconds: float
    """The front end's own figure."""

    @classmethod
    def of(cls, build: Build, wiring: SensorWiring) -> LiveBuild:
        """Refuses at once what cannot run live."""
        live_board(build.target)
        if (front_end := build.model.front_end) is None:
            raise InputError("this model has no audio front end, so it cannot run live")
        layout = LiveLayout(wiring, front_end.rate, front_end.hop, front_end.hears)
        return cls(build, layout, front_end.latency_ms / 1000)

    def firmware(self, folder: Path) -> Firmware:
        files, manifest = self.build.library().files, self.build.manifest
        say(f"Building the live firmware, for wiring {self.layout.wiring.name}")
        facts = manifest.model_dump(exclude_none=True) if manifest else None
        return self.layout.build(self.build.target, folder, files, facts)

    def run(self, firmware: Firmware, serial: Firmware, site: Site, recording: Recording) -> Outcome:
        """`serial` times the stages and layers. Its model is the same object code."""
        layout, run, latency, audio, notes = self.layout, None, None, None, []
        emulated = Site(site.target, emulate=True)
        if site.emulate or _can_flash(site):
            profiled = run_firmware(self.build, serial, site, recording).report
        else:
            profiled = run_firmware(self.build, serial, emulated, recording).report
            notes.append("there is no probe to flash with, so stages and layers were timed on the emulator")
        if _can_emulate(site):
            run, latency, audio = self._emulate(firmware, emulated, recording)
        if not site.emulate:
            run = _watch_board(firmware, site)
            notes.append("live.latency_ms and enhanced.wav are the emulated board's")
        assert run is not None
        status = run.status
        for name, heard in (("body sensor", status.body), ("microphone", status.mic)):
            if heard and heard.clipped:
                notes.append(f"live: the {name} clipped in {heard.clipped:,} samples; lower its gain_db")
            if heard and not heard.connected and not site.emulate:
                notes.append(f"live: nothing comes from the {name}; see `ossicle doctor --board`")
        live = LiveRun(
            measured_on=run.info.measured_on,
            wiring=layout.wiring.name,
            bus_rate=layout.bus_rate,
            latency_ms=latency and round(1000 * latency, 3),
            load=round(status.worst_load, 4),
            mean_load=round(status.load, 4),
            **{name: getattr(status, name) for name in ("hops", "late_hops", "overruns", "clock_stops")},
        )
        facts = vars(read_footprint(firmware.kept_elf, site.target))
        facts |= {"build_hash": firmware.build_hash, "stack_bytes": run.info.stack_bytes}
        return Outcome(profiled.model_copy(update=facts | {"live": live, "notes": notes}), audio)

    def _emulate(
        self, firmware: Firmware, site: Site, recording: Recording
    ) -> tuple[_Run, float | None, Samples]:
        """Plays the recording, presses the button, and times a burst of noise through the raw path.

        That path is as late as the model's, and it passes a burst that a model would remove.
        """
        from ossicle.device.live_bench import WiredBench, converted

        layout, board = self.layout, live_board(self.build.target)
        signals = recording.read(layout.rate, layout.hears)
        length = len(signals[0])
        press_at = length / layout.rate + self.latency_seconds + _PROBE_SECONDS
        probe_at = round((press_at + _PRESS_SECONDS) * layout.rate)
        probe = self._probe()
        wired = WiredBench(
            board, layout, [np.concatenate([np.pad(each, (0, probe_at - length)), probe]) for each in signals]
        )
        with site.connect(firmware, wired.bench) as link:
            say(f"Running live on the emulated {board.name}")
            wired.bench.drive(board.pins["button"], wired.since_power_on(press_at), _PRESS_SECONDS)
            wired.run_to(probe_at / layout.rate + self.latency_seconds + 2 * _PROBE_SECONDS)
            run = _Run(LiveLink(link).status(), link.info())
        played, factor = wired.played(), layout.bus_rate // layout.rate
        lag = _lag_of(converted(probe, layout.rate, layout.bus_rate), played[probe_at * factor :])
        first = round(self.latency_seconds * layout.bus_rate) if lag is None else lag
        audio = converted(played[first:], layout.bus_rate, layout.rate)[:length]
        return run, lag and lag / layout.bus_rate, audio

    def _probe(self) -> Samples:
        layout = self.layout
        raw = layout.hears.pick(layout.wiring.body, layout.wiring.mic)[-1]
        level = _PROBE_LEVEL / from_decibels(max(0, raw.gain_db if raw else 0))
        noise = np.random.default_rng(0).uniform(-level, level, round(_PROBE_SECONDS * layout.rate))
        return noise.astype(np.float32)


def _lag_of(probe: Samples, played: Samples) -> int | None:
    likeness = np.correlate(played, probe)
    lag = int(likeness.argmax())
    found = played[lag : lag + len(probe)]
    return lag if likeness[lag] > _LEAST_LIKENESS * np.linalg.norm(found) * np.linalg.norm(probe) else None


def _can_flash(site: Site) -> bool:
    """A port may lead to a board that another tool has flashed. With no port, connecting finds out."""
    from ossicle.device.probe import choose_probe

    return not site.port or choose_probe(live_board(site.target), site.probe, site.port) is not None


def _can_emulate(site: Site) -> bool:
    from ossicle.device.emulator.choice import check_emulated

    try:
        check_emulated(site.target)
    except InputError:
        return False
    return True


def _watch_board(firmware: Firmware, site: Site) -> _Run:
    with site.connect(firmware) as link:
        say(f"Running live on the {site.target.name} for {_BOARD_SECONDS} s")
        sleep(_BOARD_SECONDS)
        return _Run(LiveLink(link).status(), link.info())
