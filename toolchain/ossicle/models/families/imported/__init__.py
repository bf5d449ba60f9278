"""A network that was trained elsewhere, and is brought as an .onnx or a .tflite."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from ossicle.models.frontends.fitting import FlatLayout
from ossicle.models.frontends.guard import MOST_SENSOR_GAIN_DB
from ossicle.models.own_network import OwnNetwork

MOST_ACCURACY_DB = 96
_PathText = Annotated[str, Field(pattern="^[^\\x00]+$")]


class Imported(OwnNetwork):
    """Several keys stand for the options that a bare file takes, so that every command has them."""

    file: _PathText
    calibration: _PathText | None = None
    state: dict[str, str] | None = None
    shape: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    constant: dict[str, float] = Field(default_factory=dict)
    min_accuracy: Annotated[float, Field(ge=0, le=MOST_ACCURACY_DB)] | None = None
    layout: FlatLayout | None = None
    outputs: tuple[str, ...] = ()
    sensor_gain_db: Annotated[float, Field(ge=0, le=MOST_SENSOR_GAIN_DB)] = 0.0

    def beside(self, recipe: Path) -> Self:
        """With paths that count from the recipe's folder."""
        paths = {"file": self.file, "calibration": self.calibration}
        return self.model_copy(
            update={key: str(recipe.parent / Path(path).expanduser()) for key, path in paths.items() if path}
        )
