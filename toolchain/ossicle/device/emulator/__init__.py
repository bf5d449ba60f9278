"""A board, or a core on its own, in software: exact instruction counts, estimated cycles."""

from ossicle.device.emulator.bench import Bench
from ossicle.device.emulator.board import EmulatedBoard, FunctionProfile
from ossicle.device.emulator.parts.accelerometer import Accelerometer
from ossicle.device.emulator.parts.audio import AudioSink, AudioSource

__all__ = ["Accelerometer", "AudioSink", "AudioSource", "Bench", "EmulatedBoard", "FunctionProfile"]
