"""Run each system over the clips and score what it gives."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import cast, get_args

from ossicle.audio.files import Samples
from ossicle.device.site import EMULATED, Site
from ossicle.evaluation.clips import LONGEST_MINUTES, ClipReader, ClipSet, ScoredClip
from ossicle.evaluation.conditions import CONDITIONS, NORMAL, under_conditions
from ossicle.evaluation.outputs import OutputFolder
from ossicle.evaluation.recogniser import DEFAULT_RECOGNISER, Recogniser
from ossicle.evaluation.results import ClipScores, Evaluation, Result
from ossicle.evaluation.scores import DEFAULT_METRICS, METRICS, Scores, UnscorableError, score
from ossicle.models.store import StoredModel, find_model
from ossicle.support import extras
from ossicle.support.errors import InputError
from ossicle.support.progress import say
from ossicle.support.spelling import did_you_mean
from ossicle.workflows.engines import WHOLE_CLIP_MINUTES, Engine, EngineName, engines_of, open_engine

System = Callable[[ScoredClip], Samples | None]
"""Gives its output for a clip, or None if it has no part in that clip."""
_CLIPS_A_MESSAGE = 50


def evaluate(
    model: str | Path | StoredModel | None,
    clips: ClipSet | str | Path,
    *,
    engines: Sequence[str] = ("int",),
    prunes: Sequence[float | None] = (None,),
    outputs: Sequence[Path] = (),
    conditions: Sequence[str] = (),
    metrics: Sequence[str] = DEFAULT_METRICS,
    inputs: bool = True,
    backend: str = "tuned",
    target: Site = EMULATED,
    recogniser: str | Path | None = None,
    language: str | None = None,
) -> Evaluation:
    """Results come in order: the unprocessed `inputs`, each of `outputs`, each ratio on each engine."""
    extras.require("scores", "scoring")
    clips = clips if isinstance(clips, ClipSet) else ClipSet(str(clips))
    stored = find_model(model) if isinstance(model, str | Path) else model
    asked, engines = engines, _chosen("engine", engines, get_args(EngineName))
    if stored and "tflite" not in ",".join(asked).lower():
        engines = [engine for engine in engines if engine in engines_of(stored)]
    metrics = _chosen("metric", [metric.replace("-", "_") for metric in metrics], METRICS)
    conditions = _chosen("condition", [NORMAL, *conditions], list(CONDITIONS))
    if stored:
        conditions[1:] = [name for name in conditions[1:] if CONDITIONS[name].applies_to(stored.recipe.hears)]
    if outputs and clips.noise:
        raise InputError(
            "other systems' outputs were not made from the mixes that --noise makes; give only one"
        )
    if (recogniser or language) and "cer" not in metrics:
        raise InputError("--recogniser and --language go with --metric cer")
    recogniser = str(recogniser or DEFAULT_RECOGNISER) if "cer" in metrics else None
    ratios = _trained_ratios(stored, prunes) if stored else []
    folders = list(map(OutputFolder, outputs))
    reader = ClipReader(clips, _longest_minutes(stored, conditions))
    for note in reader.notes:
        say(note)
    rate = stored.recipe.rate if stored else reader.natural_rate()
    scorer = _Scorer(reader, rate, metrics, stored)
    if recogniser:
        scorer.recogniser = Recogniser(recogniser, language)

    results = []
    if inputs:
        results += scorer.run(
            {"microphone": partial(_input, "mic"), "sensor": partial(_input, "body")}, conditions
        )
    if outputs:
        readers = [partial(folder.read, rate=rate) for folder in folders]
        results += scorer.run(dict(zip(_labels(outputs), readers, strict=True)), [NORMAL])
    for ratio, engine in itertools.product(ratios, engines):
        assert stored is not None
        label = f"{stored.name}, {f'pruned {ratio:.0%}' if ratio else 'dense'}, {engine}"
        with open_engine(stored, cast(EngineName, engine), ratio, backend, target=target) as runner:
            results += scorer.run({label: partial(_enhanced, runner)}, conditions, engine, ratio)
    if not results:
        raise InputError(
            f"{clips.data}: holds only clean speech; give --outputs, or clips with a body sensor"
        )
    return Evaluation(
        model=stored.name if stored else None,
        data=clips.data,
        rate=rate,
        pesq_mode="wideband" if rate >= 16000 else "narrowband",
        metrics=metrics,
        recogniser=recogniser,
        repairs=reader.notes,
        results=results,
    )


def _longest_minutes(stored: StoredModel | None, conditions: list[str]) -> float:
    if stored is None or stored.recipe.deployable:
        return LONGEST_MINUTES
    return WHOLE_CLIP_MINUTES - 0.5 * ("long-silence" in conditions)


def _trained_ratios(stored: StoredModel, prunes: Sequence[float | None]) -> list[float]:
    ratios = list(dict.fromkeys(map(stored.ratio, prunes)))
    for ratio in ratios:
        stored.weight_files(ratio)  # Missing weights are reported before any time goes into scoring.
    return ratios


class _Scorer:
    def __init__(self, clips: ClipReader, rate: int, metrics: list[str], model: StoredModel | None) -> None:
        self._clips, self._rate, self._metrics, self._model = clips, rate, metrics, model
        self.recogniser: Recogniser | None = None
        # Many rows repeat a signal: the sensor at every SNR, or the firmware after the int engine.
        self._known: dict[bytes, Scores] = {}
        for clip in clips.local:
            self._check_inputs(clip.entry.name, bool(clip.body), bool(clip.noisy or clips.set.noise))

    def run(
        self,
        systems: Mapping[str, System],
        conditions: list[str],
        engine: str | None = None,
        prune: float | None = None,
    ) -> list[Result]:
        say(f"Scoring {'; '.join(systems)}")
        found: dict[tuple[str, str], list[ClipScores]] = defaultdict(list)
        changed = under_conditions(self._clips.clips(self._rate), conditions, self._rate)
        for count, (condition, clip) in enumerate(changed, 1):
            self._check_inputs(clip.name, clip.body is not None, clip.mic is not None)
            for name, system in systems.items():
                if scores := self._score(system, clip):
                    values = {metric: getattr(scores, metric) for metric in self._metrics}
                    found[name, condition].append(
                        ClipScores(
                            name=clip.name,
                            speaker=clip.speaker,
                            snr_db=clip.snr_db,
                            scores=values,
                            unscored=scores.unscored,
                            band_ratios_db=scores.band_ratios_db,
                            reference_text=scores.reference_text,
                            heard_text=scores.heard_text,
                        )
                    )
            if count % _CLIPS_A_MESSAGE == 0:
                say(f"{count:,} clips done")
        keys = (key for key in itertools.product(systems, conditions) if key in found)
        return [Result.of(*key, found[key], engine, prune) for key in keys]

    def _check_inputs(self, name: str, has_body: bool, has_mic: bool) -> None:
        if self._model is None:
            return
        where = f"{self._clips.set.data}: the clip {name}"
        if not has_body and self._model.recipe.hears.body:
            raise InputError(f"{where} has no body sensor, which {self._model.name} needs")
        if not has_mic and self._model.recipe.uses_mic:
            raise InputError(
                f"{where} has no noisy microphone (_noisy_mic), which {self._model.name} needs; "
                "--noise makes one from the clean microphone"
            )

    def _score(self, system: System, clip: ScoredClip) -> Scores | None:
        try:
            output = system(clip)
        except UnscorableError as error:
            return Scores(unscored=dict.fromkeys(self._metrics, str(error)))
        if output is None:
            return None
        key = b"".join(hashlib.sha256(signal.tobytes()).digest() for signal in (clip.clean, output))
        key += ascii(clip.text).encode()
        if key not in self._known:
            self._known[key] = score(
                clip.clean, output, self._rate, self._metrics, self.recogniser, clip.text
            )
        return self._known[key]


def _input(track: str, clip: ScoredClip) -> Samples | None:
    signal: Samples | None = getattr(clip, track)
    return None if signal is None or track == clip.dead or not signal.any() else signal[-len(clip.clean) :]


def _enhanced(engine: Engine, clip: ScoredClip) -> Samples:
    return engine.enhance(clip.body, clip.mic)[-len(clip.clean) :]


def _labels(folders: Sequence[Path]) -> list[str]:
    names = [folder.resolve().name for folder in folders]
    distinct = len({*names, "microphone", "sensor"}) == len(names) + 2
    return names if distinct else [f"{folder}/" for folder in folders]


def _chosen(kind: str, asked: Iterable[str], known: Sequence[str]) -> list[str]:
    """The names asked for, once each. An item may be `all`, or several names with commas between."""
    names = [name.strip().lower() for item in asked for name in item.split(",")]
    for name in names:
        if name not in (*known, "all"):
            raise InputError(f"no {kind} named {name!r}; {did_you_mean(name, known)}")
    return list(known if "all" in names else dict.fromkeys(names))
