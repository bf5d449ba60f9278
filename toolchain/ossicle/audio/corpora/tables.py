"""Delimited text as spreadsheets and editors save it."""

import csv
import io
import itertools
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ossicle.support.errors import InputError
from ossicle.support.text import read_text

_END_MARK = "\ue000"
_ALIASES = {
    "microphone": "mic",
    "clean": "mic",
    "clean_mic": "mic",
    "acc": "body",
    "sensor": "body",
    "noisy_mic": "noisy",
    "speaker_id": "speaker",
    "transcript": "text",
    "phonemized_text": "phonemes",
    "snr_db": "snr",
    "name": "id",
}


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, str]

    def get(self, column: str) -> str | None:
        return self.cells.get(column) or None

    def number(self, column: str) -> float | None:
        cell = self.get(column)
        if cell is None:
            return None
        try:
            value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").lower().removesuffix("db"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{self.place}: {column} must be a number, not {cell!r}")
        return value


def read_table(path: Path, key_columns: Collection[str]) -> list[Row]:
    """The rows below the first line that names one of `key_columns`, by lower-case column name."""
    text = read_text(path)
    found, reach = [], None
    for delimiter in "\t,;|":
        lines = _lines(path, text, delimiter)
        for count, (_, cells) in enumerate(itertools.islice(lines, reach), 1):
            header = [_column_name(cell) for cell in cells]
            if set(header) & set(key_columns):
                found.append((header, lines))
                # Below a tabbed header, commas and quotes are a transcript's own.
                reach = count if delimiter == "\t" and len(header) > 1 else reach
                break
    if not found:
        raise InputError(f"{path}: no header row names a column {' or '.join(map(repr, key_columns))}")
    header, lines = max(found, key=lambda candidate: len(candidate[0]))
    for column in filter(None, header):
        if header.count(column) > 1:
            raise InputError(f"{path}: two columns both mean {column!r}")
    rows = []
    for place, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(f"{place}: has {len(cells)} cells under {len(header)} columns; quote its text")
        if [_column_name(cell) for cell in cells] != header:
            rows.append(Row(place, dict(zip(header, cells + [""] * len(header), strict=False))))
    return rows


def _lines(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    # A quote that is never closed would swallow the rows below it, and this mark with them.
    marked = io.StringIO(f"{text}\n{_END_MARK}", newline=None)
    reader = csv.reader(marked, delimiter=delimiter, skipinitialspace=True)
    place = f"{path}, line 1"
    try:
        for cells in reader:
            if cells == [_END_MARK]:
                return
            if cells and cells[-1].endswith(_END_MARK):
                raise csv.Error("a quote is never closed")
            if any(stripped := [cell.strip() for cell in cells]):
                yield place, stripped
            place = f"{path}, line {reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{place}: {error}") from error


def _column_name(cell: str) -> str:
    name = re.sub(r"\W+", "_", cell.casefold()).strip("_")
    return _ALIASES.get(name, name)
