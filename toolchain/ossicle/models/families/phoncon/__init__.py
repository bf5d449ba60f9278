"""PhonCon (Albertini and Mezza, ICASSP 2026): a backbone on log-mels, conditioned on phonemes."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from ossicle.models.families.phoncon.blocks import (
    chunk_film,
    frame_film,
    lstm_block,
    mamba_block,
    phoneme_logits,
)
from ossicle.models.family import PHONEME_LAYERS, Family
from ossicle.models.frontends.base import FrontEnd
from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.frontends.mel import MFCCS, MelFrontEnd
from ossicle.models.keys import Width
from ossicle.models.layers import ChunkMax, Conv
from ossicle.models.layers.base import Draw
from ossicle.models.network import Network
from ossicle.models.wiring import Wire, Wiring, wire_network

BLOCKS = 3


def phoneme_network(classes: int, draw: Draw) -> Network:
    """The phoneme model alone, as it is trained."""
    wire = partial(phoneme_logits, classes=classes)
    return wire_network("Phonemes", {"mfccs": (1, MFCCS)}, (1, classes), wire, draw)


class Phoncon(Family):
    backbone: Literal["lstm", "mamba"]
    conditioning: Literal["none", "film", "tfilm"] = "none"
    phoneme_classes: Width = 34
    chunk_hops: Annotated[int, Field(gt=1, le=128)] = 40
    causal: bool = True
    sensor_band_hz: Annotated[int, Field(ge=1000, le=8000, multiple_of=500)] = 4000
    correction_db: Annotated[float, Field(ge=0, le=60)] = 0

    @property
    def uses_phonemes(self) -> bool:
        return self.conditioning != "none"

    def training_defaults(self) -> dict[str, object]:
        # The scan's slow states drift in long streams unless training has seen them fill.
        return {"joined_clips": 4} if self.backbone == "mamba" else {}

    def keys_for_weights_of(self, trained: Family) -> dict[str, object]:
        # Gains and log-mels have one shape, and nothing else in common.
        if isinstance(trained, Phoncon) and bool(trained.correction_db) != bool(self.correction_db):
            return {"correction_db": trained.correction_db}
        return {}

    def front_end(self, framing: FramingOptions) -> FrontEnd:
        return MelFrontEnd(
            framing.over(MelFrontEnd.framing),
            with_mfccs=self.uses_phonemes,
            band_hz=self.sensor_band_hz,
            correction_db=self.correction_db,
            lookahead_hops=self.chunk_hops - 1 if self.conditioning == "tfilm" and not self.causal else 0,
        )

    def wire(self, net: Wiring) -> Wire:
        guide = None
        if self.uses_phonemes:
            logits = phoneme_logits(net.within(PHONEME_LAYERS, role="frozen"), self.phoneme_classes)
            guide = partial(frame_film, logits=logits)
            if self.conditioning == "tfilm":
                pooled = net("pool", ChunkMax(self.chunk_hops), logits)
                guide = partial(chunk_film, pooled=pooled, chunk_hops=self.chunk_hops)
        x = net.inputs["mels"]
        for index in range(BLOCKS):
            block = net.within(f"blocks.{index}")
            x = mamba_block(block, x) if self.backbone == "mamba" else lstm_block(block, x)
            if guide is not None:
                x = guide(net.within(f"guides.{index}"), x)
        if self.correction_db:
            return net("head", Conv(net.output.channels), x, start={"weight": 0, "bias": 0})
        return x if x.channels == net.output.channels else net("head", Conv(net.output.channels), x)
