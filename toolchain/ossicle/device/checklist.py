"""What to check, in order, when a board with sensors is first switched on."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

UNTRIED = "None of this has met silicon: it has run only on the emulated board."


class PowerOnStep(Enum):
    WIRES = "With the power off, check each wire, that every part takes 3.3 V, and that all share a ground"
    POWER = "Take the headphones off and plug the board in. Unplug it at once if any part gets warm"
    FIRMWARE = "The firmware starts, and answers on the serial port"
    CLOCK = "The audio bus runs at its rate, and the green LED blinks"
    SENSORS = "Both inputs are connected, and the red LED is dark"
    SPEECH = "Wear the sensor and speak. Both inputs hear it, the right way round, and neither clips"
    STREAM = "No hop is late and no sample is lost, so the yellow LED stays dark"
    OUTPUT = "With the headphones away from your ears, press the user button. They play the microphone"


@dataclass(frozen=True)
class StepResult:
    verdict: Literal["ok", "failed", "todo"] = "todo"
    detail: str = ""
    fix: str = ""
