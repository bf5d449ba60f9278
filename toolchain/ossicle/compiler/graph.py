"""A network as an ordered list of operators over tensors."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import ClassVar

import numpy as np

from ossicle.compiler.arithmetic import Rounding
from ossicle.compiler.kernel import Kernel
from ossicle.compiler.tensor import Array, NumberType, Quantisation, Tensor

type State = dict[str, Array]
"""What one node keeps between calls. It is empty after a reset."""

type Observer = Callable[[str, Array], None]
"""Told of a node's inner values by label, so that calibration records their range."""

INTEGER_TYPES = (NumberType.INT16, NumberType.INT8)


def unused_name(label: str, uses: Counter[str]) -> str:
    """The label, numbered if need be. Calibration is keyed by name, so no two tensors may share one."""
    name = label
    while uses[name]:
        uses[label] += 1
        name = f"{label}.{uses[label] - 1}"
    uses[name] += 1
    return name


@dataclass(eq=False, kw_only=True)
class Operator(ABC):
    """A node of the graph. Subclasses are dataclasses that add weights and attributes.

    Both `run` methods take consecutive hops at once: every array is (hops, *tensor.shape).
    """

    name: str
    inputs: list[Tensor]
    output: Tensor
    inner_peaks: dict[str, Array] = field(default_factory=dict)
    """By label, the calibrated peak of what `run_float` showed its observer, for each last-axis element."""

    number_types: ClassVar[tuple[NumberType, ...]] = (NumberType.INT16,)
    """What the quantiser may give its output. Inputs of another type than that are converted first."""
    mixes_types: ClassVar[bool] = False
    """It reads inputs of any of its types as they are, if the back end accepts that."""
    honours_spare_bits: ClassVar[bool] = False
    """The node saturates to `output.format.low` and `.high`, however narrow they are."""

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def state_owner(self) -> Operator:
        """The node whose state this one uses. One that writes another's state is needed whenever that is."""
        return self

    @property
    def keeps_format(self) -> bool:
        """Its output has its first input's type and scale, whatever those are."""
        return False

    @property
    def input_format(self) -> Quantisation | None:
        """The one format that it can read, if it is so particular."""
        return None

    @property
    def macs(self) -> int:
        """Multiply-accumulates a hop."""
        return 0

    @property
    def parameters(self) -> int:
        """Learned values, which unless overridden are all the array fields."""
        values = (getattr(self, item.name) for item in fields(self))
        return sum(value.size for value in values if isinstance(value, np.ndarray))

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        """The meaning before quantisation. Operators that only come from int8 files have none."""
        raise NotImplementedError(f"{self.kind} has no float form")

    def spare_input_bits(self) -> int:
        """Top bits of int16 inputs that the accumulators would like left unused. A wish, not a promise."""
        return 0

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        """The output's format, given what its range suggests. The inputs have theirs already."""
        return self.inputs[0].format if self.keeps_format else proposed

    def quantise(self, rounding: Rounding) -> None:  # noqa: B027
        """Work out the integer constants in place, once the inputs and the output have their formats."""

    def largest_accumulator(self) -> int:
        """A bound on the magnitude of every 32-bit sum, whatever the input."""
        return 0

    @abstractmethod
    def run_integer(self, inputs: list[Array], state: State) -> Array:
        """The meaning after quantisation, which every back end matches bit for bit.

        Inputs are int64 and must not be changed. The result, of any integer type, is already saturated.
        """

    @abstractmethod
    def portable_kernel(self) -> Kernel:
        """Plain C for the node: what runs on the host, and wherever a back end has nothing better."""


@dataclass(eq=False)
class Graph:
    inputs: list[Tensor]
    outputs: list[Tensor]
    nodes: list[Operator]
    """In the order in which they run."""
    feedback: dict[str, str] = field(default_factory=dict)
    """The source file's inputs that became state, each with the output that the file feeds it from."""
    file_inputs: list[str] = field(default_factory=list)
    """Where there is feedback, the names of all the source file's inputs, in order."""
    source: bytes | None = field(default=None, repr=False)
    """The ONNX model that it stands for, with the user's settings and any state that the importer added."""
    notes: list[str] = field(default_factory=list)
    """What its user should know of the import."""

    @property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    @property
    def parameters(self) -> int:
        return sum(node.parameters for node in self.nodes)

    @property
    def is_quantised(self) -> bool:
        return all(tensor.quantisation is not None for tensor in self.inputs)

    @property
    def tensors(self) -> list[Tensor]:
        """All that are not constant."""
        return [*self.inputs, *(node.output for node in self.nodes)]

    @property
    def constants(self) -> list[Tensor]:
        operands = (tensor for node in self.nodes for tensor in node.inputs)
        return list(dict.fromkeys(tensor for tensor in operands if tensor.constant is not None))

    def producer(self, tensor: Tensor) -> Operator | None:
        return next((node for node in self.nodes if node.output is tensor), None)

    def readers(self, tensor: Tensor) -> list[Operator]:
        return [node for node in self.nodes if tensor in node.inputs]

    def only_reader(self, tensor: Tensor) -> Operator | None:
        """The one node that needs a tensor, if nothing else does."""
        readers = self.readers(tensor)
        return readers[0] if len(readers) == 1 and tensor not in self.outputs else None

    def replace(self, node: Operator, *replacements: Operator) -> None:
        index = self.nodes.index(node)
        self.nodes[index : index + 1] = replacements
