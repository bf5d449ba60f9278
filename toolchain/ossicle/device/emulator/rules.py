"""How the emulated board, and what is wired to it, refuse a firmware."""

from ossicle.support.errors import ToolError


class RuleBroken(ToolError):
    """The firmware did something that the chip, or a part, would not forgive."""
