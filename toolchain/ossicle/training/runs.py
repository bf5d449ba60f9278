"""Train, adapt and prune models into run folders."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from lightning_fabric import Fabric

from ossicle.models.outside import keep_network
from ossicle.models.recipe import Recipe, check_recipe, read_recipe
from ossicle.models.store import PHONEMES_FILE, RECIPE_FILE, StoredModel, find_trainable
from ossicle.models.torch_module import TorchModule
from ossicle.models.weights import load_notes
from ossicle.support import atomic, paths
from ossicle.support.errors import InputError
from ossicle.support.progress import say
from ossicle.training.data import TrainingData, TrainingSources
from ossicle.training.folder import RunFolder, digest
from ossicle.training.phonemes import Labelled
from ossicle.training.stages import Run, code_of

__all__ = ["Machines", "TrainingSources", "is_first_process", "prune", "train"]

RUNS = Path("runs")


@dataclass(frozen=True)
class Machines:
    """Processes on each machine, each with a GPU if there are any, and the number of machines."""

    devices: int = 1
    nodes: int = 1

    def launch(self) -> Fabric:
        gpus = torch.cuda.device_count()
        if 0 < gpus < self.devices:
            raise InputError(f"--devices is {self.devices}, but this machine has {gpus} GPUs")
        if gpus:
            torch.set_float32_matmul_precision("high")
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        strategy = "ddp" if self.devices * self.nodes > 1 else "auto"
        fabric = Fabric(
            accelerator="cuda" if gpus else "cpu",
            strategy=strategy,
            devices=self.devices,
            num_nodes=self.nodes,
        )
        fabric.launch()
        return fabric


ONE_PROCESS = Machines()


def is_first_process() -> bool:
    return not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0


def _changed(recipe: Recipe, **tables: dict[str, object]) -> Recipe:
    """The recipe with the given keys of its tables replaced, where the new value is not None."""
    content = recipe.imported().model_dump(exclude={"weights"})
    for table, changes in tables.items():
        content[table] |= {key: value for key, value in changes.items() if value is not None}
    return check_recipe(content, recipe.name, may_import=True)


def _default_folder(recipe: Recipe, data: TrainingData, *inputs: object) -> Path:
    """The same command finds its run again, and another command never meets it."""
    name = "".join(character if character.isalnum() else "-" for character in recipe.name[:50])
    inputs = (*inputs, *code_of(recipe))
    # A later version writes the same recipe with more keys, so each folder is tried with its own text.
    for stored in sorted(RUNS.glob(f"{name}-*/{RECIPE_FILE}")):
        text = stored.read_text(encoding="utf-8", errors="replace")
        names = [f"{name}-{digest(text, each, *inputs)[:8]}" for each in data.fingerprints]
        if stored.parent.name in names and read_recipe(stored).to_toml() == recipe.to_toml():
            return stored.parent
    return RUNS / f"{name}-{digest(recipe.to_toml(), data.fingerprints[0], *inputs)[:8]}"


@contextmanager
def _opened(
    recipe: Recipe, data: TrainingData, out: Path, machines: Machines, given: dict[str, Path]
) -> Iterator[Run]:
    """`given` are files that the run starts from, by the names they take in its folder."""
    folder = RunFolder(out)
    folder.check_holds(recipe, given)
    fabric = machines.launch()
    with ExitStack() as stack:
        torch.set_flush_denormal(True)  # Decaying states and gradients would slow a CPU severalfold.
        stack.callback(torch.set_flush_denormal, False)
        if fabric.is_global_zero:
            stack.enter_context(folder.locked())
            folder.take(given)
            data.describe()
            say(f"Run folder: {out}")
            if not isinstance(recipe.model, TorchModule):
                keep_network(folder.path, recipe.model, recipe.frontend, recipe.network())
            if not (recipe_path := folder.path / RECIPE_FILE).exists():
                atomic.write_text(recipe_path, recipe.to_toml())
        fabric.barrier()
        yield Run(StoredModel(recipe, folder.path), data, folder, fabric)


def _phoneme_source(donor: StoredModel | None, labelled: Labelled) -> Path | None:
    """The phoneme model to take over, or None to train one."""
    if donor is not None:
        if not donor.phonemes_path().exists():
            raise InputError(f"{donor.name} has no phoneme model")
        return donor.phonemes_path()
    if labelled:
        return None
    say("The data has no phonemes or English transcripts, so the shipped phoneme model is used")
    return paths.MODELS / PHONEMES_FILE


def train(
    model: str | Path,
    sources: TrainingSources,
    out: Path | None = None,
    *,
    ratio: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    seed: int | None = None,
    start: str | Path | None = None,
    phonemes: str | Path | None = None,
    machines: Machines = ONE_PROCESS,
) -> StoredModel:
    """Train the dense model, then prune and fine-tune it; or, with `start`, adapt that model's weights.

    `steps` replaces the recipe's count for every stage.
    """
    named = find_trainable(model)
    ratio = named.ratio(ratio)
    counts = ["steps", "fine_tune_steps", "phoneme_steps", "adapt_steps"]
    counts += ["adapt_pruned_steps"] if named.recipe.training.adapt_pruned_steps else []
    every_stage: dict[str, object] = dict.fromkeys(counts, steps)
    recipe = _changed(
        named.recipe, training=every_stage | {"batch": batch, "seed": seed}, deployment={"prune": ratio}
    )
    origin = None if start is None else find_trainable(start)
    recipe = recipe if origin is None else recipe.for_weights_of(origin.recipe)
    starting_files = [] if origin is None else origin.weight_files(0)
    donor = origin if phonemes is None else find_trainable(phonemes)
    data = TrainingData(recipe, sources)

    given, labelled = {}, None
    if recipe.uses_phonemes:
        labelled = Labelled(data)
        if source := _phoneme_source(donor, labelled):
            given[PHONEMES_FILE] = source
        inventory = load_notes(source)["inventory"] if source else labelled.inventory
        recipe = _changed(recipe, model={"phoneme_classes": len(inventory)})

    out = out or _default_folder(recipe, data, *starting_files, *given.values())
    with _opened(recipe, data, out, machines, given) as run:
        if labelled and not given:
            run.phonemes(labelled)
        for each in dict.fromkeys((0, ratio)):
            if origin is not None and origin.has_weights(each):
                run.adapt(origin, each)
            elif each:
                run.prune(each, recipe.training.fine_tune_steps)
            else:
                run.dense()
            run.calibrate(each)
        return run.model


def prune(
    model: str | Path,
    sources: TrainingSources,
    out: Path | None = None,
    *,
    ratio: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    machines: Machines = ONE_PROCESS,
) -> StoredModel:
    """Prune a trained dense model and fine-tune it. A run folder gains the result, unless `out` is given."""
    named = find_trainable(model)
    if not (ratio := named.ratio(ratio)):
        raise InputError("there is nothing to prune at a ratio of 0; give --prune, such as --prune 0.4")
    given = {path.name: path for path in named.weight_files(0)}
    own_folder = named.folder if not named.shipped and named.recipe.weights is None else None
    in_place = own_folder is not None and (out is None or out.resolve() == own_folder)
    recipe = _changed(named.recipe, deployment={"prune": None if in_place else ratio})
    steps = steps or recipe.training.fine_tune_steps
    data = TrainingData(recipe, sources)
    out = out or own_folder or _default_folder(recipe, data, steps, batch, *given.values())
    with _opened(recipe, data, out, machines, given) as run:
        run.calibrate(0)
        run.prune(ratio, steps, batch)
        run.calibrate(ratio)
        return run.model
