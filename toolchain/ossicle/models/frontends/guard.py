"""The output guard: whatever a network asks for, what is played stays near the level of what was heard.

Each hop of output is turned down until it meets two limits, both set by the louder input's recent hops. Its
peak is at most twice their peak. Its power is under four times their mean power or, where one of them stands
clear of a noise floor, four times what stands clear. The hop is complete by then, so no latency is added.
"""

import math

from ossicle.models.frontends.base import FrontEnd, Scalars

RECENT_SECONDS = 0.2
# Over less, a hum or a low voice would seem to come and go.
SPAN_SECONDS = 0.007
# Both are a little under 6 dB, so that rounding cannot pass it.
PEAK_RATIO = 1.98
POWER_RATIO = 3.8
# The loudest hop of a noise floor is seldom this many times the quietest.
FLOOR_SPREAD = 8.0
# Wearers differ in how loud a sensor is on them.
WEARER_SPREAD_DB = 3.0
MOST_SENSOR_GAIN_DB = 60.0


def recent_hops(front_end: FrontEnd) -> int:
    """Those that went into the present output, and RECENT_SECONDS more."""
    return front_end.framing.played // front_end.hop + front_end.framing.hops_in(RECENT_SECONDS)


def span_hops(front_end: FrontEnd) -> int:
    """Those over which a level is measured."""
    return front_end.framing.hops_in(SPAN_SECONDS)


def allowance_db(sensor_level: float, speech_level: float) -> float:
    """The `sensor_gain_db` for a sensor, from its RMS and that of the speech to be made from it."""
    needed = 20 * math.log10(max(speech_level, 1e-9) / max(sensor_level, 1e-9)) + WEARER_SPREAD_DB
    return round(min(max(needed, 0.0), MOST_SENSOR_GAIN_DB), 1)


def sensor_gain(front_end: FrontEnd) -> float:
    return float(10 ** (front_end.sensor_gain_db / 20))


def scalars(front_end: FrontEnd) -> Scalars:
    return {
        "guard_hops": recent_hops(front_end),
        "guard_span": span_hops(front_end),
        "guard_peak_ratio": PEAK_RATIO,
        "guard_power_ratio": POWER_RATIO,
        "guard_floor_spread": FLOOR_SPREAD,
        "sensor_gain": sensor_gain(front_end),
    }
