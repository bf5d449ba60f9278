"""A recipe's [training] table."""

from typing import Annotated

from pydantic import Field, field_validator

from ossicle.models.keys import Count, RecipeTable, Share, Weight


class Loss(RecipeTable):
    """How much each term counts."""

    magnitude: Weight = 1.0
    waveform: Weight = 0.0
    loudness: Weight = 0.2
    envelope: Weight = 2.5
    tone: Weight = 0.3
    colouring: Weight = 2.0


class Training(RecipeTable):
    seed: Annotated[int, Field(ge=0)] = 0
    steps: Count = 4000
    fine_tune_steps: Count = 2000
    phoneme_steps: Count = 1600
    adapt_steps: Count = 300
    adapt_pruned_steps: Count | None = None
    batch: Count = 8
    clip_seconds: Annotated[float, Field(ge=0.75, le=30)] = 2.56
    joined_clips: Count = 1
    learning_rate: Annotated[float, Field(gt=0)] = 4e-3
    weight_decay: Weight = 0.05
    real_share: Share = 0.25
    other_sensor_share: Share = 0.0
    fault_share: Share = 0.03
    snr_db: tuple[float, float] = (-20.0, 20.0)
    validation_speakers: tuple[str, ...] = ()
    quantisation_aware: bool = False
    loss: Loss = Loss()

    @field_validator("snr_db")
    @classmethod
    def _lowest_first(cls, limits: tuple[float, float]) -> tuple[float, float]:
        if not -60 <= limits[0] <= limits[1] <= 60:
            raise ValueError("give the lowest and then the highest, within 60 dB of zero")
        return limits
