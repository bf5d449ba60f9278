"""The cheapest C that holds a value between two constant limits."""

from typing import NamedTuple


class Saturation(NamedTuple):
    instruction: str
    """ssat or usat, with a number of bits; or clamp, with both limits."""
    arguments: tuple[int, ...]

    @classmethod
    def between(cls, low: int, high: int) -> Saturation:
        bits = high.bit_length()
        if high == 2**bits - 1 and low in (0, -high - 1):
            return cls("ssat", (bits + 1,)) if low else cls("usat", (bits,))
        return cls("clamp", (low, high))

    def call(self, value: str) -> str:
        return f"ossicle_{self.instruction}({', '.join([value, *map(str, self.arguments)])})"
