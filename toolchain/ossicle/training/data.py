"""The user's corpora, split by speaker and turned into mixers of training examples."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch

from ossicle.audio.corpora import Clip, Corpus, load_corpus, load_noise, noise_beside
from ossicle.audio.corpora.version_1 import version_1_fingerprint
from ossicle.models.recipe import Recipe
from ossicle.support.errors import InputError
from ossicle.support.progress import say
from ossicle.training.examples.chance import Dice
from ossicle.training.examples.mixing import Mixer
from ossicle.training.examples.pool import POOL_SECONDS, fill_pool, outgrows_pool
from ossicle.training.examples.rooms import measured_rooms
from ossicle.training.examples.simulator import SensorSimulator

VALIDATION_SHARE = 0.1
FITTING_EXCERPTS = 96
FITTING_SECONDS = 4


@dataclass(frozen=True)
class TrainingSources:
    data: Sequence[str]
    noise: Sequence[str] = ()
    sensor: str | None = None
    trust_pairs: bool = False
    body_channel: str | int | None = None
    rooms: Sequence[str] = ()


def _some(names: set[str]) -> set[str]:
    """About a tenth of them and never all, chosen so that adding data moves few."""
    ranked = sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())
    return set(ranked[: min(max(1, round(VALIDATION_SHARE * len(names))), len(names) - 1)])


def split_by_speaker(clips: list[Clip], named: Sequence[str] = ()) -> tuple[list[Clip], list[Clip]]:
    """Training and validation clips. A lone speaker can only be split by clip."""
    speakers = {clip.speaker for clip in clips}
    held = speakers & set(named) or _some(speakers)
    held_clips = set() if held else _some({clip.name for clip in clips})
    sides: tuple[list[Clip], list[Clip]] = ([], [])
    for clip in clips:
        sides[clip.speaker in held or clip.name in held_clips].append(clip)
    return sides


class TrainingData:
    def __init__(self, recipe: Recipe, sources: TrainingSources) -> None:
        self.recipe = recipe
        self.corpus = load_corpus(
            sources.data,
            recipe.rate,
            sensor=sources.sensor,
            trust_pairs=sources.trust_pairs,
            body_channel=sources.body_channel,
        )
        noise = sources.noise or noise_beside(sources.data)
        self.noise = load_noise(noise, recipe.rate) if noise and recipe.uses_mic else None
        self.rooms = load_noise(sources.rooms, recipe.rate) if sources.rooms and recipe.uses_mic else None
        self._corpora = [each for each in (self.corpus, self.noise, self.rooms) if each]
        self.fingerprint = "".join(each.fingerprint for each in self._corpora)
        self._noise_is_named = bool(sources.noise)

        # For a model that hears no sensor, any speech is as good as a pair.
        self._hears_body = recipe.hears.body
        pairs = [clip for clip in self.corpus.clips if clip.paired or not self._hears_body]
        kind = "pairs of sensor and clean microphone" if self._hears_body else "recordings of speech"
        named = recipe.training.validation_speakers
        if unknown := set(named) - {clip.speaker for clip in pairs}:
            raise InputError(f"validation_speakers: the data has no pairs from {', '.join(sorted(unknown))}")
        training, validation = split_by_speaker(pairs, named)
        if not training or not validation:
            self._tell_repairs()
            raise InputError(
                f"{', '.join(sources.data)}: found {len(pairs)} {kind}; "
                "training needs at least one to learn from and another to validate on"
            )
        self.pairs, self.validation = self._subset(training), self._subset(validation)
        self.validation_speakers = sorted({clip.speaker for clip in validation})
        self.held_out = set(self.validation_speakers) - {clip.speaker for clip in training}
        unpaired = [clip for clip in self.corpus.clips if not clip.paired and self._hears_body]
        self.speech = self._subset([clip for clip in unpaired if clip.speaker not in self.held_out])

    @cached_property
    def fingerprints(self) -> tuple[str, str]:
        """The data's, and the one that version 1 of a run folder would hold for it."""
        noise = self.noise.sources if self.noise else []
        if not self._noise_is_named:  # Version 1 knew only this name.
            noise = [source for source in noise if Path(source.name).name.casefold() == "noise"]
        parts = ("-".join(map(version_1_fingerprint, each)) for each in (self.corpus.sources, noise))
        return self.fingerprint, "".join(parts) + (self.rooms.fingerprint if self.rooms else "")

    def _tell_repairs(self) -> None:
        for corpus in self._corpora:
            for note in corpus.notes:
                say(note)

    def describe(self) -> None:
        self._tell_repairs()
        noise = f"{self.noise.seconds / 60:.1f} min of noise" if self.noise else "made-up noise only"
        pairs, speech = (f"{part.seconds / 60:.1f} min" for part in (self.pairs, self.speech))
        say(
            (
                f"Data: {pairs} of pairs, {speech} of speech"
                if self._hears_body
                else f"Data: {pairs} of speech"
            )
            + (f", {noise}" if self.recipe.uses_mic else "")
            + (f", {len(self.rooms.clips)} rooms" if self.rooms else "")
        )
        say(f"Validating on {self.validated_on}")

    @property
    def validated_on(self) -> str:
        whom = ", ".join(self.validation_speakers[:5]) + " and others" * (len(self.validation_speakers) > 5)
        return whom + ("" if self.held_out else ", the only speaker, so the split is by clip")

    @property
    def outgrows_pools(self) -> bool:
        return any(outgrows_pool(part) for part in (self.pairs, self.speech, self.noise) if part)

    @cached_property
    def simulator(self) -> SensorSimulator:
        """Fitted on the training speakers alone."""
        host, seed = torch.device("cpu"), self.recipe.training.seed
        pool = fill_pool(self.pairs, seed, host, copies=6, spread=1.1, seconds=FITTING_EXCERPTS * 20)
        simulator = SensorSimulator(self.recipe.rate)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            simulator.fit(*pool.excerpts(Dice(FITTING_EXCERPTS, host), FITTING_SECONDS * self.recipe.rate))
        return simulator

    def simulator_on(self, device: torch.device) -> SensorSimulator:
        return copy.deepcopy(self.simulator).to(device)

    def mixer(self, seed: int, device: torch.device, seconds: int = POOL_SECONDS) -> Mixer:
        fill = partial(fill_pool, seed=seed, device=device, seconds=seconds)
        return Mixer(
            self.recipe,
            self._sensor_on(device),
            fill(
                self.pairs,
                copies=24 if self._hears_body else 3,
                spread=1.18,
                without_sensor=not self._hears_body,
            ),
            fill(self.speech, spread=1.08) if self.speech.clips else None,
            fill(self.noise, copies=3, spread=1.6) if self.noise else None,
            measured_rooms(self.rooms).to(device) if self.rooms else None,
        )

    def validation_mixer(self, device: torch.device) -> Mixer:
        """Real pairs from the speakers held out, at their own speed."""
        noise = fill_pool(self.noise, 0, device, seconds=1200) if self.noise else None
        pairs = fill_pool(self.validation, 0, device, seconds=1200, without_sensor=not self._hears_body)
        return Mixer(self.recipe, self._sensor_on(device), pairs, None, noise)

    def _sensor_on(self, device: torch.device) -> SensorSimulator | None:
        return self.simulator_on(device) if self._hears_body else None

    def _subset(self, clips: list[Clip]) -> Corpus:
        return replace(self.corpus, clips=clips)
