"""Bounding work on a long list without favouring its start."""


def evenly[T](items: list[T], most: int) -> list[T]:
    """At most `most` of them, evenly spaced. There must be one at least."""
    return items[:: -(-len(items) // most)]
