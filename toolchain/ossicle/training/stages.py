"""The stages of a run. Each is skipped when its run folder has it, and resumed when it was cut short."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from lightning_fabric import Fabric
from torch import Tensor

from ossicle.models.enhancer import Enhancer, load_enhancer
from ossicle.models.family import PHONEME_LAYERS
from ossicle.models.frontends.guard import allowance_db
from ossicle.models.pytorch.module import ModuleOnClips
from ossicle.models.pytorch.module_export import export_module
from ossicle.models.pytorch.weights import load_tensors, save_weights
from ossicle.models.recipe import Recipe
from ossicle.models.store import StoredModel, variant
from ossicle.models.torch_module import TorchModule
from ossicle.models.weights import Notes
from ossicle.support.errors import InputError
from ossicle.support.progress import say
from ossicle.training.data import TrainingData
from ossicle.training.folder import RunFolder, Stage, digest
from ossicle.training.loop import Fitting, Schedule
from ossicle.training.phonemes import Labelled, PhonemeTask
from ossicle.training.task import EnhancementTask, Task

CALIBRATION_BATCHES = 4
CALIBRATION_CLIPS = 12
PHONEME_LEARNING_RATE = 8e-3
FINE_TUNE_RATE_SHARE = 0.6
ADAPT_RATE_SHARE = 0.1
ADAPT_BATCH = 16


def code_of(recipe: Recipe) -> list[str]:
    """A hash of what a run depends on, and its folder does not hold."""
    return [recipe.model.digest()] if isinstance(recipe.model, TorchModule) else []


@dataclass(frozen=True)
class Run:
    model: StoredModel
    data: TrainingData
    folder: RunFolder
    fabric: Fabric

    def phonemes(self, labelled: Labelled) -> None:
        def task() -> tuple[Task, Notes]:
            torch.manual_seed(self.data.recipe.training.seed)
            return PhonemeTask(self.data, labelled), {"inventory": labelled.inventory}

        schedule = Schedule("phonemes", self.data.recipe.training.phoneme_steps, PHONEME_LEARNING_RATE)
        self._fit(schedule, self.data.recipe.training.batch, [], task, self.model.phonemes_path())

    def dense(self) -> None:
        recipe = self.model.recipe
        phonemes = [self.model.phonemes_path()] if recipe.uses_phonemes else []

        def start() -> Enhancer:
            enhancer = Enhancer(recipe)
            for path in phonemes:
                enhancer.network.get_submodule(PHONEME_LAYERS).load_state_dict(load_tensors(path)[0])
            return enhancer

        training = recipe.training
        self._fit_enhancer(0, Schedule("dense", training.steps, training.learning_rate), phonemes, start)

    def prune(self, ratio: float, steps: int, batch: int | None = None) -> None:
        def start() -> Enhancer:
            enhancer = load_enhancer(self.model, 0)
            weights = enhancer.weight_count
            enhancer.prune_quietest(ratio, self._calibration_inputs(enhancer))
            say(f"Pruned {ratio:.0%} of the channels: {weights:,} to {enhancer.weight_count:,} weights")
            return enhancer

        training = self.model.recipe.training
        rate = FINE_TUNE_RATE_SHARE * training.learning_rate
        schedule = Schedule(variant(ratio), steps, rate, training.quantisation_aware)
        self._fit_enhancer(ratio, schedule, self.model.weight_files(0), start, batch)

    def adapt(self, start: StoredModel, ratio: float) -> None:
        training = self.model.recipe.training
        rate = ADAPT_RATE_SHARE * training.learning_rate
        steps = (ratio and training.adapt_pruned_steps) or training.adapt_steps
        schedule = Schedule(variant(ratio), steps, rate, training.quantisation_aware, True)
        as_this_recipe = StoredModel(self.model.recipe, start.folder)
        self._fit_enhancer(
            ratio,
            schedule,
            start.weight_files(ratio),
            lambda: load_enhancer(as_this_recipe, ratio),
            min(training.batch, ADAPT_BATCH),
        )

    def calibrate(self, ratio: float) -> None:
        """Record activation ranges on training examples, so that the run deploys with no corpus.

        A user's module is exported instead, so that the run deploys with none of their code.
        """
        from ossicle.compiler.calibration import calibrate
        from ossicle.compiler.importers import import_onnx
        from ossicle.formats.onnx.writer import export_onnx

        is_module = isinstance(self.model.recipe.model, TorchModule)
        path = self.model.module_path(ratio) if is_module else self.model.ranges_path(ratio)
        if path.exists() or not self.fabric.is_global_zero or not self.model.recipe.deployable:
            return
        say(f"{'Exporting' if is_module else 'Calibrating'} {variant(ratio)}")
        enhancer = load_enhancer(self.model, ratio)
        if isinstance(enhancer.network, ModuleOnClips):
            dense = Enhancer(self.model.recipe).network
            assert isinstance(dense, ModuleOnClips)
            export_module(enhancer.network, dense.widths(), path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            export_onnx(
                enhancer.network.snapshot(), Path(scratch) / "network.onnx", enhancer.network.on_arrays
            )
            graph = import_onnx(Path(scratch) / "network.onnx")
        # Clips run on from one to the next, so that slow states fill as they do in long use.
        sequences = (
            [part.flatten(0, 1).numpy() for part in inputs] for inputs in self._calibration_inputs(enhancer)
        )
        calibrate(graph, sequences).save(path)

    def _calibration_inputs(self, enhancer: Enhancer) -> Iterator[list[Tensor]]:
        seed = self.data.recipe.training.seed
        mixer = self.data.mixer(seed, torch.device("cpu"), seconds=600)
        torch.manual_seed(seed)
        for _ in range(CALIBRATION_BATCHES):
            examples = mixer.draw(CALIBRATION_CLIPS)
            yield enhancer.analyse(examples.body, examples.mic).inputs

    def _fit_enhancer(
        self,
        ratio: float,
        schedule: Schedule,
        files: list[Path],
        start: Callable[[], Enhancer],
        batch: int | None = None,
    ) -> None:
        batch = batch or self.model.recipe.training.batch

        def task() -> tuple[Task, Notes]:
            enhancer = start()
            # Starting weights keep their own gain until training has moved them.
            gain = enhancer.front_end.sensor_gain_db
            if enhancer.front_end.hears.body:
                gain = max(allowance_db(float(self.data.simulator.body_level), 1), gain)
            enhancer.allow_sensor_gain(gain)
            return EnhancementTask(enhancer, self.data), {"kept": enhancer.kept, "sensor_gain_db": gain}

        self._fit(
            schedule,
            batch,
            [batch, *files, *code_of(self.model.recipe)],
            task,
            self.model.weights_path(ratio),
        )

    def _fit(
        self,
        schedule: Schedule,
        batch: int,
        inputs: list[object],
        make_task: Callable[[], tuple[Task, Notes]],
        weights: Path,
    ) -> None:
        name, recipe, writes = schedule.title, self.model.recipe, self.fabric.is_global_zero
        settings = recipe.model_dump_json(include={"model", "frontend", "training"}, exclude_defaults=True)
        hashes = [digest(settings, data, schedule, *inputs) for data in self.data.fingerprints]
        stage = Stage(inputs=hashes[0], steps=schedule.steps)
        self.fabric.barrier()
        if weights.exists() and name not in self.folder.stages():
            raise InputError(f"{weights} was not written by this run; move it, or choose another --out")
        finished = self.folder.finished(name, *hashes) and weights.exists()
        self.fabric.barrier()
        if finished:
            if writes:
                self.folder.restate(name, stage.inputs)
            say(f"{name}: already trained")
            return
        if writes:
            self.folder.record({name: stage})
        task, notes = make_task()
        stage.score = Fitting(self.fabric, task, schedule, batch, self.folder.checkpoint(name)).run()
        stage.measure, stage.validation_speakers = task.measure, task.validation_speakers
        if writes:
            own = {
                key: each
                for key, each in task.network.state_dict().items()
                if not (recipe.uses_phonemes and key.startswith(f"{PHONEME_LAYERS}."))
            }
            save_weights(weights, own, notes)
            self.folder.record({name: stage})
            self.folder.checkpoint(name).unlink(missing_ok=True)
            say(f"{name}: finished with validation {task.measure} {stage.score:.4f}")
        self.fabric.barrier()
