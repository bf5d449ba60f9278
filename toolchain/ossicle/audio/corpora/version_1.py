"""How version 1 of a run folder knew its data: by the files' paths, sizes and times, not their content."""

from pathlib import Path

from ossicle.audio.corpora.entries import Entry
from ossicle.audio.corpora.sources import Source, stamp_of
from ossicle.audio.files import AudioSource, inspect_audio


class _Spelled(str):
    def __repr__(self) -> str:
        return str(self)


def version_1_fingerprint(source: Source) -> str:
    if source.hub:
        return stamp_of([source.hub.hub_name, source.purpose, source.sensor], [])
    if source.tables:
        return stamp_of([source.purpose, source.sensor], source.tables)
    tracks = [_tracks(entry, source) for entry in source.listed]
    files = (track[0] for three in tracks for track in three if track and isinstance(track[0], Path))
    return stamp_of(map(_described, source.listed, tracks, strict=True), files)


_Track = tuple[AudioSource, int | str] | None


def _tracks(entry: Entry, source: Source) -> list[_Track]:
    clean, body, noisy = (
        None if file is None else (file, "only") for file in (entry.clean, entry.body, entry.noisy)
    )
    if source.purpose == "noise":
        return [(entry.clean, "mean"), None, noisy]
    if body is None and inspect_audio(entry.clean).channels == 2:
        sensor = int((source.sensor or "").casefold() != "left")
        return [(entry.clean, 1 - sensor), (entry.clean, sensor), noisy]
    return [clean, body, noisy]


def _described(entry: Entry, tracks: list[_Track]) -> _Spelled:
    clean, body, noisy = (track and f"Track(source={track[0]!r}, channel={track[1]!r})" for track in tracks)
    return _Spelled(
        f"Recording(name={entry.name!r}, speaker={entry.speaker!r}, clean={clean}, body={body}, "
        f"noisy={noisy}, text={entry.text!r}, phonemes={entry.phonemes!r}, snr_db={entry.snr_db!r})"
    )
