"""An STM32H753 board in software: exact instruction counts, estimated cycles."""

from ossicle.device.emulator.board import EmulatedBoard, FunctionProfile

__all__ = ["EmulatedBoard", "FunctionProfile"]
