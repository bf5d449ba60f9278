"""A user's own PyTorch module, which a recipe names as `module:Class`.

Training writes the module into its run folder as one-hop ONNX. Every other command reads that as it would an
imported file, so a run folder needs no code of its author's, and opening one runs none.
"""

import ast
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ossicle.models.frontends.framing import FramingOptions
from ossicle.models.own_network import OwnNetwork
from ossicle.models.registry import source_of_class
from ossicle.support.cache import digest
from ossicle.support.errors import InputError


class TorchModule(OwnNetwork):
    """Its other keys are the arguments of the class."""

    model_config = ConfigDict(extra="allow")

    _may_run: bool = False

    @property
    def may_run(self) -> bool:
        """Whether a command that is meant to import the code has asked for it."""
        return self._may_run

    def runnable(self) -> Self:
        copy = self.model_copy()
        copy._may_run = True
        return copy

    def digest(self) -> str:
        """Comments and layout do not count."""
        try:
            return digest(ast.unparse(source_of_class(self.family)))
        except ValueError as error:
            raise InputError(str(error)) from error


class ExportNotes(BaseModel):
    """What the ONNX file of a module holds as its doc string."""

    version: Literal[1] = 1
    frontend: FramingOptions
    state: dict[str, str]
    widths: dict[str, tuple[int, int]]

    @classmethod
    def of_file(cls, path: Path) -> Self:
        from ossicle.compiler.importers.standard_onnx import load_onnx

        try:
            return cls.model_validate_json(load_onnx(path).doc_string)
        except ValidationError as error:
            raise InputError(f"{path}: not a network that training wrote, of version 1") from error
