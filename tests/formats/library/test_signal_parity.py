"""The C front ends against their PyTorch definitions."""

import numpy as np
import pytest
import torch
from signals import FRONT_ENDS, recording, rms

from ossicle.compiler.target import Target, load_core
from ossicle.device.boards import load_board
from ossicle.device.build import build_firmware
from ossicle.device.connect import connect
from ossicle.formats.library.host_front_end import HostFrontEnd, hollow_library
from ossicle.models.frontends.framing import Framing
from ossicle.models.frontends.mel import MelFrontEnd
from ossicle.models.frontends.pytorch import on_clips
from ossicle.models.frontends.pytorch.guard import guard_gains

# Too short for a dead input to be called absent, which only the C does.
SECONDS = 0.45
CONDITIONS = {
    "speech": lambda body, mic: (body, mic),
    "quiet": lambda body, mic: (body // 30, mic // 30),
    "clipped": lambda *pair: [(pcm * 20.0).clip(-32768, 32767).astype(np.int16) for pcm in pair],
    "dead sensor": lambda body, mic: (np.zeros_like(body), mic),
    "dead microphone": lambda body, mic: (body, np.zeros_like(mic)),
    "silence": lambda body, mic: (np.zeros_like(body), np.zeros_like(mic)),
}


def in_pytorch(front_end, body, mic, outputs):
    body, mic = (torch.tensor(pcm / 32768, dtype=torch.float32)[None] for pcm in (body, mic))
    twin = on_clips(front_end)
    analysis = twin.analyse(body, mic)
    stream = twin.synthesise(torch.tensor(outputs)[None], analysis).clamp(-1, 1)
    gains = guard_gains(front_end, stream, body, mic if front_end.needs_mic else None)
    return [part[0].numpy() for part in analysis.inputs], 32768 * (stream * gains)[0].numpy(), gains


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("name", FRONT_ENDS)
def test_c_matches_pytorch(name, condition):
    front_end = FRONT_ENDS[name]
    hops = front_end.framing.hops_in(SECONDS)
    body, mic = CONDITIONS[condition](*recording(front_end.rate, front_end.hop, hops))
    outputs = np.random.default_rng(1).normal(0.5, 0.4, (hops, *front_end.output.shape)).astype(np.float32)
    inputs, audio, _ = in_pytorch(front_end, body, mic, outputs)
    in_c = HostFrontEnd(front_end)
    for found, expected in zip(in_c.analyse(body, mic), inputs, strict=True):
        error = found - expected
        assert rms(error) < 1e-3
        # A phase is ill-defined where a vector passes near zero, so a few values may stray further.
        assert np.quantile(np.abs(error), 0.999) < 5e-3
    assert rms(in_c.synthesise(outputs, body, mic) - audio) < 0.6 + 2e-3 * rms(audio)


@pytest.mark.parametrize("name", ["cues", "cross", "mel, mfccs"])
def test_wild_network_outputs_are_guarded_alike_and_never_wrap(name):
    front_end = FRONT_ENDS[name]
    body, mic = CONDITIONS["quiet"](*recording(front_end.rate, front_end.hop, 60))
    outputs = np.random.default_rng(1).uniform(-8, 8, (60, *front_end.output.shape)).astype(np.float32)
    _, audio, gains = in_pytorch(front_end, body, mic, outputs)
    assert gains.quantile(0.2) < 0.9
    assert rms(HostFrontEnd(front_end).synthesise(outputs, body, mic) - audio) < 0.02 * rms(audio)


def checked_on(target, front_end, folder):
    """Each hop's costs, once the features and the sound have matched the host's."""
    body, mic = recording(front_end.rate, front_end.hop, 20)
    on_host = HostFrontEnd(front_end)
    audio = on_host.synthesise(np.zeros((20, *front_end.output.shape), np.float32), body, mic)
    with connect(target, build_firmware(target, hollow_library(front_end), folder), emulate=True) as link:
        hops = [
            link.process(first, second if front_end.needs_mic else None, capture=True)
            for first, second in zip(body.reshape(20, -1), mic.reshape(20, -1), strict=True)
        ]
    features = front_end.inputs.values()
    for index, (feature, expected) in enumerate(zip(features, on_host.analyse(body, mic), strict=True)):
        found = np.stack([np.frombuffer(hop.inputs[index], np.int16) for hop in hops]) * feature.step
        assert rms(found - expected.reshape(20, -1)) < 1e-3
    assert rms(np.concatenate([hop.audio for hop in hops]) - audio.astype(float)) < 0.3 + 1e-3 * rms(audio)
    return [hop.stages.values() for hop in hops]


@pytest.mark.parametrize(
    ("name", "budget"), [("cues", 120_000), ("cross", 75_000), ("mel, look-ahead", 110_000)]
)
def test_the_chip_agrees_with_the_host_within_its_budget(name, budget, tmp_path):
    hops = checked_on(load_board(), FRONT_ENDS[name], tmp_path)
    assert max(sum(cost.cycles for cost in hop) for hop in hops) < budget


@pytest.mark.parametrize(
    ("front_end", "budget"),
    [
        (FRONT_ENDS["cues"], 40_000),
        (FRONT_ENDS["cross, short synthesis"], 46_000),
        (FRONT_ENDS["mel, mfccs"], 36_000),
        (MelFrontEnd(Framing(16000, 640, 160, "hann", padded=False), correction_db=20), 120_000),
    ],
)
def test_helium_agrees_with_the_host_in_fewer_instructions(front_end, budget, tmp_path):
    hops = checked_on(Target.bare(load_core("cortex-m55")), front_end, tmp_path)
    assert max(sum(cost.instructions for cost in hop) for hop in hops) < budget
