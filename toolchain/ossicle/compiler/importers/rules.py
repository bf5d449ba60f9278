"""What an importer supports. A limit is a small function whose docstring is both the error and the docs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ossicle.support.errors import InputError

type Limit = Callable[[Any], bool]

UNKNOWN_OPERATOR = "Ossicle has no such operator."
# What NumPy and our own checks raise on shapes and attributes that make no sense together.
_INCONSISTENT = (ValueError, LookupError, ZeroDivisionError, OverflowError)


@dataclass(frozen=True)
class ImportRule:
    operators: tuple[str, ...]
    limits: tuple[Limit, ...]
    convert: Callable[..., Any]


def sentence(function: Callable[..., Any]) -> str:
    return " ".join((function.__doc__ or "").split())


class Rules:
    """The operators of one file format."""

    def __init__(self, *general: Limit) -> None:
        self.general = general
        self.by_operator: dict[str, ImportRule] = {}

    def converts[Converter: Callable[..., Any]](
        self, operators: str, *limits: Limit
    ) -> Callable[[Converter], Converter]:
        """Register a converter for these space-separated operators. Its docstring goes in the docs."""

        def register(convert: Converter) -> Converter:
            rule = ImportRule(tuple(operators.split()), limits, convert)
            self.by_operator.update(dict.fromkeys(rule.operators, rule))
            return convert

        return register

    def apply(self, operator: str, node: Any, convert: Callable[[ImportRule], None]) -> str | None:
        """Convert a node, or say why not."""
        rule = self.by_operator.get(operator)
        if rule is None:
            return UNKNOWN_OPERATOR
        try:
            broken = next((limit for limit in (*self.general, *rule.limits) if not limit(node)), None)
            if broken:
                return sentence(broken)
            convert(rule)
        except _INCONSISTENT as error:
            return f"Its shapes or options are inconsistent: {' '.join(str(error).split())}."
        return None

    def markdown(self) -> str:
        lines = [f"- {sentence(limit)}" for limit in self.general]
        lines += ["", "| Operators | Limits | Notes |", "| --- | --- | --- |"]
        for rule in sorted(set(self.by_operator.values()), key=lambda rule: rule.operators):
            names = ", ".join(f"`{name}`" for name in rule.operators)
            lines.append(f"| {names} | {' '.join(map(sentence, rule.limits))} | {sentence(rule.convert)} |")
        return "\n".join(lines)


def refuse(path: Path, refusals: Sequence[str]) -> None:
    """Stop if any node could not be imported, listing them all."""
    if refusals:
        count = "1 node is" if len(refusals) == 1 else f"{len(refusals)} nodes are"
        raise InputError("\n  ".join([f"{path}: {count} not supported:", *refusals]))


def printable(name: str) -> str:
    """A name from a user's file, fit for one line of a message or a table."""
    text = "".join(character if character.isprintable() else "?" for character in name)
    return text if len(text) <= 60 else f"{text[:28]}...{text[-29:]}"
