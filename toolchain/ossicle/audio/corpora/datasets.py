"""TAPS and Vibravox in the Hugging Face Hub's layout: streamed by name, or from downloaded tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ossicle.audio.corpora.entries import Entry, Purpose
from ossicle.audio.corpora.splits import SPLITS, serving, split_named
from ossicle.audio.files import EmbeddedAudio
from ossicle.support.errors import InputError, ToolError

TABLE_SUFFIXES = frozenset({".parquet", ".arrow"})
_LABELS = ("speaker_id", "sentence_id", "text", "normalized_text", "phonemized_text")
_ROWS_AT_ONCE = 8
_SHARD = re.compile(r"\d{4}")


@dataclass(frozen=True)
class Dataset:
    hub_name: str
    microphone: str
    sensors: tuple[str, ...]  # The first is the default.
    validation_split: str
    speech_subset: str | None = None
    noise_subset: str | None = None

    def audio_columns(self, purpose: Purpose, sensor: str | None) -> list[str]:
        if purpose == "noise":
            if self.noise_subset is None:
                raise InputError(f"{self.hub_name} holds no noise recordings")
            return [f"audio.{self.microphone}"]
        if sensor is not None and sensor not in self.sensors:
            raise InputError(f"{self.hub_name} has no sensor {sensor!r}; it has {', '.join(self.sensors)}")
        return [f"audio.{self.microphone}", f"audio.{sensor or self.sensors[0]}"]

    def subset(self, purpose: Purpose) -> str | None:
        return self.noise_subset if purpose == "noise" else self.speech_subset


TAPS = Dataset(
    hub_name="yskim3271/Throat_and_Acoustic_Pairing_Speech_Dataset",
    microphone="acoustic_microphone",
    sensors=("throat_microphone",),
    validation_split="dev",
)
VIBRAVOX = Dataset(
    hub_name="Cnam-LMSSC/vibravox",
    microphone="headset_microphone",
    sensors=(
        "soft_in_ear_microphone",
        "rigid_in_ear_microphone",
        "forehead_accelerometer",
        "temple_vibration_pickup",
        "throat_microphone",
    ),
    validation_split="validation",
    speech_subset="speech_clean",
    noise_subset="speechless_noisy",
)
_VIBRAVOX_SUBSETS = {"speech_clean", "speech_noisy", "speechless_clean", "speechless_noisy"}
HUB_NAMES = {
    "taps": TAPS,
    "vibravox": VIBRAVOX,
    **{dataset.hub_name.casefold(): dataset for dataset in (TAPS, VIBRAVOX)},
}


def hub_entries(dataset: Dataset, purpose: Purpose, sensor: str | None) -> Iterator[Entry]:
    audio = dataset.audio_columns(purpose, sensor)
    _require("datasets", dataset.hub_name)
    import datasets

    try:
        for split in ("train", dataset.validation_split, "test"):
            if split_named(split) not in SPLITS[purpose]:
                continue
            request = {"path": dataset.hub_name, "name": dataset.subset(purpose), "split": split}
            features = datasets.load_dataset(**request, streaming=True).features
            # The reader fetches only the columns it is given; selecting afterwards would download them all.
            wanted = {name: features[name] for name in _LABELS if name in features}
            wanted |= {name: datasets.Audio(decode=False) for name in audio}
            rows = datasets.load_dataset(
                **request,
                streaming=True,
                columns=list(wanted),
                features=datasets.Features(wanted),
                batch_size=_ROWS_AT_ONCE,
            )
            yield from _entries(rows, audio, f"{dataset.hub_name}, {split}")
    except Exception as error:  # The Hub client and its HTTP library share no narrower base.
        cause = str(error).strip().partition("\n")[0]
        raise ToolError(f"cannot stream {dataset.hub_name} from the Hugging Face Hub: {cause}") from error


def choose_tables(tables: Sequence[Path], root: Path, purpose: Purpose) -> list[Path]:
    """Leave out the subsets and splits that do not serve the purpose, going by their paths below `root`."""
    words = {
        table: set(re.split(r"[-/.]", table.relative_to(root).as_posix().casefold())) for table in tables
    }
    if any(found & _VIBRAVOX_SUBSETS for found in words.values()):
        words = {table: found for table, found in words.items() if VIBRAVOX.subset(purpose) in found}
    return serving(list(words), root, purpose, shards=True)


def corpus_tables(tables: Sequence[Path], beside_audio: bool) -> list[Path]:
    """Without the strays: tables of something else. Where nothing else is left, they get their error."""
    if not tables or find_spec("pyarrow") is None:
        return [] if beside_audio else list(tables)
    columns = {table: _column_names(table) for table in tables}
    microphones = {f"audio.{dataset.microphone}" for dataset in (TAPS, VIBRAVOX)}
    known = {table for table, names in columns.items() if microphones & set(names or ())}
    if not known:
        return [] if beside_audio else list(tables)
    # A table that cannot be read is a damaged shard if it is named as one.
    return [
        table
        for table, names in columns.items()
        if table in known or (names is None and _SHARD.search(table.stem))
    ]


def _column_names(table: Path) -> list[str] | None:
    import pyarrow
    import pyarrow.parquet

    try:
        with table.open("rb") as stream:
            if table.suffix.lower() == ".parquet":
                return list(pyarrow.parquet.read_schema(stream).names)
            return list(pyarrow.ipc.open_stream(stream).schema.names)
    except OSError, pyarrow.ArrowException:
        return None


def table_entries(tables: Sequence[Path], purpose: Purpose, sensor: str | None) -> Iterator[Entry]:
    _require("pyarrow", str(tables[0]))
    import pyarrow
    import pyarrow.parquet

    for table in tables:
        try:
            with table.open("rb") as stream:
                if table.suffix.lower() == ".parquet":
                    reader = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
                    audio, columns = _columns(table, reader.schema_arrow.names, purpose, sensor)
                    batches = reader.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False)
                else:
                    batches = pyarrow.ipc.open_stream(stream)
                    audio, columns = _columns(table, batches.schema.names, purpose, sensor)
                rows = (row for batch in batches for row in batch.select(columns).to_pylist())
                yield from _entries(rows, audio, str(table))
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"{table}: is cut off, damaged or not fully downloaded ({error})") from error


def _columns(
    table: Path, names: list[str], purpose: Purpose, sensor: str | None
) -> tuple[list[str], list[str]]:
    for dataset in (TAPS, VIBRAVOX):
        if f"audio.{dataset.microphone}" in names:
            audio = dataset.audio_columns(purpose, sensor)
            if audio[-1] not in names:
                raise InputError(f"{table}: has no column {audio[-1]}; choose a sensor it has with --sensor")
            return audio, [*audio, *(name for name in _LABELS if name in names)]
    raise InputError(f"{table}: has the columns of neither TAPS nor Vibravox, but {', '.join(names)}")


def _entries(rows: Iterable[dict[str, Any]], audio: list[str], origin: str) -> Iterator[Entry]:
    for number, row in enumerate(rows):
        speaker = str(row.get("speaker_id", ""))
        name = f"{speaker}_{row.get('sentence_id', number)}"
        clean, *body = (
            EmbeddedAudio(f"{origin}, {name}, {column}", (row[column] or {}).get("bytes") or b"")
            for column in audio
        )
        text = row.get("text") or row.get("normalized_text")
        phonemes = row.get("phonemized_text")
        yield Entry(name, speaker, clean, next(iter(body), None), None, text, phonemes, published=True)


def _require(package: str, source: str) -> None:
    if find_spec(package) is None:
        raise ToolError(f"reading {source} needs the {package} package: pip install 'ossicle[train]'")
