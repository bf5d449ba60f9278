"""Runs live firmware on the emulated board for minutes, with its serial port never idle.

    python scripts/soak_live.py launet-v2 duet phoncon-tfilm-lstm
    python scripts/soak_live.py duet --wiring taps --clock-error 0.02 --clips my-clips

It fails on a late hop, an overrun or a stopped clock. With --clips it plays those, over and over, and fails
if their PESQ is 0.1 below that of the same stream through the `int` engine.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import numpy as np

from ossicle.audio.files import Samples
from ossicle.audio.recording import DEMO
from ossicle.device.live_bench import WiredBench, converted
from ossicle.device.live_layout import live_board
from ossicle.device.live_link import LiveLink
from ossicle.device.site import EMULATED
from ossicle.device.wiring import load_wiring
from ossicle.evaluation.clips import ClipReader, ClipSet
from ossicle.evaluation.scores import score
from ossicle.workflows.build import Build
from ossicle.workflows.engines import open_engine
from ossicle.workflows.live import LiveBuild
from ossicle.workflows.loading import open_model
from ossicle.workflows.spec import ModelSpec

MOST_PESQ_LOSS = 0.1


def mean_pesq(cleans: list[Samples], output: Samples, rate: int) -> float:
    pieces = np.split(output, np.cumsum([len(clean) for clean in cleans]))
    scores = [score(clean, piece, rate, ["pesq"]).pesq for clean, piece in zip(cleans, pieces, strict=False)]
    return float(np.mean(np.array(scores, float)))


def soak(model: str, options: argparse.Namespace) -> bool:
    live = LiveBuild.of(Build(open_model(ModelSpec(model))), load_wiring(options.wiring))
    layout, rate = live.layout, live.layout.rate
    takes = [DEMO.read(rate, layout.hears)]
    if options.clips:
        clips = ClipReader(ClipSet(options.clips)).clips(rate)
        takes = [[*layout.hears.pick(clip.body, clip.mic), clip.clean] for clip in clips]
    stream = takes * math.ceil(60 * options.minutes * rate / sum(len(take[0]) for take in takes))
    signals = list(np.hstack(stream)[: layout.hears.channels])
    length = len(signals[0])

    with tempfile.TemporaryDirectory() as folder:
        firmware = live.firmware(Path(folder))
    wired = WiredBench(live_board(EMULATED.target), layout, signals, options.clock_error)
    with EMULATED.connect(firmware, wired.bench) as link:
        end, board = wired.since_power_on(length / rate + 2 * live.latency_seconds), LiveLink(link)
        for goal in [*range(60, int(end) - 10, 60), end]:
            while wired.bench.seconds < goal:
                link.manifest()
                status = board.status()
            print(
                f"{model}: {status.seconds:.0f} s, {status.hops:,} hops, {status.late_hops} late, "
                f"{status.overruns} overruns, {status.clock_stops} clock stops; "
                f"estimated load {status.load:.1%}, at worst {status.worst_load:.1%}",
                flush=True,
            )
    passed = not (status.late_hops or status.overruns or status.clock_stops)
    if options.clips:
        played = converted(wired.played(), layout.bus_rate, rate)[round(live.latency_seconds * rate) :]
        with open_engine(model, "int") as engine:
            outputs = (engine.enhance(*signals), played)
        offline, heard = (mean_pesq([take[-1] for take in stream], output, rate) for output in outputs)
        print(
            f"{model}: PESQ {heard:.3f} live and {offline:.3f} offline, over {len(stream)} clips", flush=True
        )
        passed &= offline - heard < MOST_PESQ_LOSS
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--wiring")
    parser.add_argument("--clock-error", type=float, default=0, help="of the accelerometer; 0.02 is 2%% fast")
    parser.add_argument("--clips", help="as `ossicle evaluate` takes them")
    options = parser.parse_args()
    outcomes = [soak(model, options) for model in options.models]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
