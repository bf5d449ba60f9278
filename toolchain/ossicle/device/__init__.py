"""Boards: building firmware, flashing it, talking to it, and emulating it."""
