"""The guard's allowance for a weak sensor, for weights that were stored without a note of it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ossicle.audio.files import from_pcm, to_pcm
from ossicle.audio.hearing import Hears
from ossicle.audio.recording import DEMO
from ossicle.formats.library.host_front_end import FrontEndProcessor
from ossicle.formats.onnx.streaming import OnnxNetwork
from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.guard import MOST_SENSOR_GAIN_DB, allowance_db
from ossicle.support.cache import cached_file, file_digest

# Low enough that 40 dB of gain does not clip.
_SENSOR_RMS = 1e-3


def measured_sensor_gain_db(front_end: FrontEnd, network: Path) -> float:
    """The gain that the network gives the demo clip's sensor, with nothing on the microphone."""

    def measure(result: Path) -> None:
        clip = DEMO.read(front_end.rate, Hears.BODY)[0]
        body = to_pcm(clip[: len(clip) // front_end.hop * front_end.hop] * (_SENSOR_RMS / clip.std()))
        unguarded = replace(front_end, sensor_gain_db=MOST_SENSOR_GAIN_DB)
        made = FrontEndProcessor(unguarded, OnnxNetwork(network)).process(body, np.zeros_like(body))
        result.write_text(str(allowance_db(_SENSOR_RMS, float(from_pcm(made).std()))))

    return float(
        cached_file("sensor-gain", [repr(front_end), file_digest(network)], "db", measure).read_text()
    )
