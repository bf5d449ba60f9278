"""A user's own network, which reaches the compiler as a file rather than as Ossicle's layers."""

from ossicle.models.family import Family
from ossicle.models.frontends.fitting import plain_front_end
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.frontends.plain import PlainFrontEnd
from ossicle.models.wiring import Wire, Wiring


class OwnNetwork(Family):
    def front_end(self, framing: FramingOptions) -> PlainFrontEnd:
        return plain_front_end(framing)

    def wire(self, net: Wiring) -> Wire:
        raise ValueError("it is not made of Ossicle's layers")


def usual_training(framing: FramingOptions) -> dict[str, object]:
    """Keys of [training] that suit what a network hears and gives, unless its recipe sets them."""
    # With no sensor to go by, speech far below the noise would teach only silence.
    keys: dict[str, object] = {} if "body" in framing.heard else {"snr_db": (-5.0, 20.0)}
    # No other term hears the phase.
    return keys if framing.output == "mask" else keys | {"loss": {"waveform": 5.0}}
