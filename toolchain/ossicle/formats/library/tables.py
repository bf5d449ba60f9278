"""A front end's constants, in the form that firmware/signal reads them."""

import math

import numpy as np

from ossicle.models.frontends import guard, health
from ossicle.models.frontends.base import FrontEnd, Lookup, Scalars
from ossicle.models.frontends.framing import Framing, odd_radices

_FULL_SCALE = 32768
_CORRECTION_STEP = 2.0**-18  # a float's last mantissa bit, shifted by TABLE_SHIFT


def _bits(values: Lookup) -> Lookup:
    """Floats read as integers, in octaves above one."""
    return values.astype(np.float32).view(np.int32) / 2**23 - 127


def _corrections() -> dict[str, Lookup]:
    """What a float's bits miss of each function, at the middle of each of 256 intervals."""
    fractions = (np.arange(256) + 0.5) / 256
    # The root's index takes in the exponent's last bit, which is clear from 2 to 4.
    squares = np.where(fractions < 0.5, 2 + 4 * fractions, 2 * fractions)
    errors = {
        "log2_corrections": np.log2(1 + fractions) - fractions,
        "exp2_corrections": fractions - _bits(np.exp2(fractions)),
        "root_corrections": -_bits(squares) / 2 - _bits(squares**-0.5),
    }
    return {name: np.round(error / _CORRECTION_STEP).astype(np.uint16) for name, error in errors.items()}


def _fft_order(size: int) -> Lookup:
    """Where ossicle_fft.h leaves each bin: passes of odd radix and of radix 8, then one of 2 or 4."""
    odd = odd_radices(size)
    passes, last_bits = divmod((size // math.prod(odd)).bit_length() - 1, 3)
    order = np.arange(size).reshape(*odd, *[8] * passes, 1 << last_bits).T.ravel()
    return order.astype(np.min_scalar_type(size - 1))


def fft_tables(size: int, paired: bool) -> dict[str, Lookup]:
    # A cosine is the sine a quarter of a turn on.
    reach = size if odd_radices(size) else size * 7 // 8
    sines = np.sin(2 * np.pi * np.arange(reach + size // 4) / size).astype(np.float32)
    tables = {"sines": sines, "half_order": _fft_order(size // 2)}
    return tables | ({"whole_order": _fft_order(size)} if paired else {})


def _windows(framing: Framing) -> tuple[Scalars, dict[str, Lookup]]:
    # Samples reach the FFT multiplied by the window's length, and separating its bins doubles them.
    analysis = framing.analysis_window() / (2 * framing.window * _FULL_SCALE)
    synthesis = framing.synthesis_window() * (_FULL_SCALE / framing.fft_size)
    scale = float(synthesis.max() / analysis.max())
    shared = len(synthesis) == len(analysis) and np.allclose(synthesis, scale * analysis)
    windows = {"analysis_window": analysis} | ({} if shared else {"synthesis_window": synthesis / scale})
    scalars: Scalars = {"shared_window": int(shared), "synthesis_scale": scale}
    return scalars, {name: window.astype(np.float32) for name, window in windows.items()}


def signal_constants(front_end: FrontEnd) -> tuple[Scalars, dict[str, Lookup]]:
    framing = front_end.framing
    # The two inputs, or a present and a delayed frame, share each FFT.
    paired = front_end.hears.channels > 1 or front_end.lookahead_hops > 0
    sizes: Scalars = {
        "window": framing.window,
        "hop": framing.hop,
        "played": framing.played,
        "lead": framing.lead,
        "fft_size": framing.fft_size,
        "channels": front_end.hears.channels,
        "hears_body": int(front_end.hears.body),
        "hears_mic": int(front_end.hears.mic),
        "paired_frames": int(paired),
        "raw_frame": int(paired),
    }
    window_scalars, windows = _windows(framing)
    if framing.lead:  # Any sample will do where the window is zero.
        pairs = np.arange(framing.frame_length - framing.played, framing.frame_length, 2) // 2
        windows["played_order"] = _fft_order(framing.bins)[pairs.clip(0)]
    scalars = (
        sizes | window_scalars | front_end.scalars() | guard.scalars(front_end) | health.scalars(framing)
    )
    return scalars, _corrections() | windows | fft_tables(framing.fft_size, paired) | front_end.tables()
