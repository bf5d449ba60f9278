"""The part of CMSIS-DSP that the front ends use. Its tables are generated, for the one size in use."""

from pathlib import Path

from ossicle.device import cmsis

# CMSIS-DSP's own switch for building without CMSIS-Core's compiler header.
HOST_DEFINE = "__GNUC_PYTHON__"


def fft_sources() -> list[Path]:
    folder = cmsis.DSP.root() / "Source" / "TransformFunctions"
    return [folder / name for name in ("arm_cfft_f32.c", "arm_cfft_radix8_f32.c", "arm_bitreversal2.c")]
