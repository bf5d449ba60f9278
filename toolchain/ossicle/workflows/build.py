"""From a Model to its C and its firmware, one cached stage after another."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from ossicle.compiler.optimise import Optimise
from ossicle.compiler.target import Role, Target
from ossicle.device.boards import Board, load_board
from ossicle.models.model import Model
from ossicle.reporting.report import Layer
from ossicle.reporting.units import format_size
from ossicle.support.cache import cached, cached_file, digest, source_digest
from ossicle.support.errors import CheckError
from ossicle.support.paths import FIRMWARE
from ossicle.support.progress import say
from ossicle.support.templates import render_file
from ossicle.workflows.manifest import Description, Manifest
from ossicle.workflows.precision import plan_precision

if TYPE_CHECKING:
    from ossicle.compiler.calibration import Ranges
    from ossicle.compiler.driver import CompiledNetwork
    from ossicle.compiler.precision import Twins
    from ossicle.device.build import Firmware

_COMPILE_SOURCES = (
    *("workflows/build.py", "workflows/precision.py", "workflows/stand_ins.py"),
    *("compiler", "formats/library", FIRMWARE),
)
# With no front end, only the stack and the serial application, which keeps a timing for each layer.
_BARE_FAST_DATA, _BARE_FAST_DATA_A_LAYER, _BARE_FAST_CODE = 7 * 1024, 8, 4 * 1024


class GeneratedC(BaseModel):
    """Text by file name, and the layers that it runs."""

    files: dict[str, str]
    layers: list[Layer]


@dataclass(frozen=True)
class Build:
    """One model, compiled one way for one target. Each stage runs when it is first asked for."""

    model: Model
    target: Target = field(default_factory=load_board)
    backend: str = "tuned"
    optimise: str = Optimise.BALANCED
    prefix: str = "model"

    @cached_property
    def identity(self) -> str:
        """A hash of everything that the generated C depends on."""
        model = [
            self.model.identity,
            self.model.activation_bits,
            self.model.front_end is None,
            self.model.min_accuracy_db,
        ]
        settings = [self.target.identity, self.backend, self.optimise, self.prefix]
        return digest([model, settings, source_digest(*_COMPILE_SOURCES)])

    @property
    def chip(self) -> str:
        return self.target.chip if isinstance(self.target, Board) else self.target.name

    @cached_property
    def compiled(self) -> CompiledNetwork:
        from ossicle.compiler.calibration import Ranges
        from ossicle.compiler.driver import compile_network
        from ossicle.workflows.stand_ins import with_unshared_loops

        self._check_size()
        compiled = compile_network(
            self.model.graph,
            Ranges.load(self._precision / "ranges.json") if self._precision else self.model.ranges,
            backend=self.backend,
            activation_bits=self.model.activation_bits,
            target=self._network_target,
            optimise=self.optimise,
            prefix=self.prefix,
            precise=self.precise,
        )
        return with_unshared_loops(compiled) if self.model.timing_only else compiled

    @property
    def precise(self) -> list[str]:
        """The layers that run in float32 so that the model keeps its accuracy."""
        return json.loads((self._precision / "layers.json").read_bytes()) if self._precision else []

    @cached_property
    def _precision(self) -> Path | None:
        model, floor_db = self.model, self.model.min_accuracy_db
        if floor_db is None:
            return None

        def quantise(ranges: Ranges, layers: Collection[str]) -> Twins:
            from ossicle.compiler.driver import quantise_network

            settings = (self.backend, model.activation_bits, self._network_target, Optimise(self.optimise))
            return quantise_network(model.graph, ranges, *settings, layers)

        def search(folder: Path) -> None:
            say(f"Checking that {model.name} keeps {floor_db:g} dB")
            ranges, layers = plan_precision(model, quantise, floor_db)
            ranges.save(folder / "ranges.json")
            (folder / "layers.json").write_text(json.dumps(layers), encoding="utf-8")

        return cached("precision", self.identity, search)

    @property
    def _network_target(self) -> Target:
        if self.model.front_end:
            return self.target
        fast_data = _BARE_FAST_DATA + _BARE_FAST_DATA_A_LAYER * len(self.model.graph.nodes)
        return self.target.reserving({Role.FAST_DATA: fast_data, Role.FAST_CODE: _BARE_FAST_CODE})

    def _check_size(self) -> None:
        """Refuse what cannot fit at a byte a value, before the slow steps. The linker has the last word."""
        graph, flash = self.model.graph, self.target.flash.size
        largest = max(tensor.size for tensor in (*graph.inputs, *(node.output for node in graph.nodes)))
        ram = sum(memory.size for memory in self.target.memories.values()) - flash
        for what, needed, memory, size in [
            ("its weights need", graph.parameters, "flash", flash),
            ("its largest tensor needs", largest, "RAM", ram),
        ]:
            if needed > size:
                raise CheckError(
                    f"{self.model.name} does not fit the {self.chip}: {what} {format_size(needed)} of "
                    f"{memory}, and there is {format_size(size)}"
                )

    def library(self, *, portable: bool = False) -> GeneratedC:
        """The network and any front end. `portable` is the same arithmetic, quick on this computer."""

        def generate(path: Path) -> None:
            from ossicle.formats.library.generate import generate_library

            say(f"Compiling {self.model.name} with the {self.backend} back end")
            compiled = self.compiled.portable() if portable else self.compiled
            front_end = self.model.front_end
            files = generate_library(front_end, compiled, self.prefix) if front_end else compiled.files
            layers = [Layer(**vars(layer)) for layer in compiled.layers]
            code = GeneratedC(files=self._marked(files), layers=layers)
            path.write_text(code.model_dump_json(), encoding="utf-8")

        stored = cached_file("library", [self.identity, portable], "sources.json", generate)
        return GeneratedC.model_validate_json(stored.read_bytes())

    def network_files(self) -> dict[str, str]:
        """The network's C, without the front end."""

        def generate(path: Path) -> None:
            path.write_text(json.dumps(self._marked(self.compiled.files)), encoding="utf-8")

        return dict(json.loads(cached_file("network", self.identity, "files.json", generate).read_bytes()))

    def _marked(self, files: dict[str, str]) -> dict[str, str]:
        """A stand-in says so at the top of the headers that users include."""
        if not self.model.timing_only:
            return files
        notice = render_file(FIRMWARE / "library" / "timing_only.h.j2", PREFIX=self.prefix.upper())
        headers = (f"{self.prefix}.h", f"{self.prefix}_network.h")
        return files | {name: notice + files[name] for name in headers if name in files}

    @property
    def manifest(self) -> Manifest | None:
        model = self.model
        if (front_end := model.front_end) is None:
            return None
        return Manifest(
            model=model.name,
            backend=self.backend,
            optimise=self.optimise,
            prune=model.prune,
            fine_tuned=model.fine_tuned,
            description=Description(
                rate=front_end.rate,
                hop=front_end.hop,
                delay_samples=front_end.delay_samples,
                latency_ms=front_end.latency_ms,
                needs_mic=front_end.needs_mic,
                needs_body=front_end.hears.body,
                params=model.params,
                macs=model.macs,
            ),
            layers=self.library().layers,
        )

    def firmware(self, folder: Path) -> Firmware:
        from ossicle.device.build import build_firmware

        files, manifest = self.library().files, self.manifest
        say(f"Building the firmware for the {self.chip}")
        if manifest is None:
            return build_firmware(self.target, files, folder, kind="network")
        return build_firmware(self.target, files, folder, manifest=manifest.model_dump(exclude_none=True))
