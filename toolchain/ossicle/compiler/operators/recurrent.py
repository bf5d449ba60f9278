"""GRU and LSTM layers, with the weight layout and arithmetic of torch.nn.GRU and torch.nn.LSTM."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from ossicle.compiler.arithmetic import rounding_shift, saturate, spare_bits_for
from ossicle.compiler.graph import Observer, State
from ossicle.compiler.kernel import Buffer, Constant, Kernel, aligned, render
from ossicle.compiler.operators import curves
from ossicle.compiler.operators.inner_loop import InnerLoop
from ossicle.compiler.operators.lstm_int8 import Int8Steps
from ossicle.compiler.operators.projection import (
    VECTOR_SLACK,
    Batch,
    ProductPlanner,
    Projecting,
    Projection,
    with_products,
)
from ossicle.compiler.tensor import Array, Quantisation
from ossicle.support.errors import InputError

HIDDEN_SCALE = 2.0**-15
CELL_BITS = 18
"""Fraction bits of an LSTM's cell, which saturates at 4096."""
INFLOW_SPARE_BITS = 2 * curves.CURVE_BITS - 32 - CELL_BITS
COARSEST_GATE_BITS = 8
GATE_REACH = 64.0
"""No gate can tell a product beyond this from a larger one."""
TILE_BYTES = 14 * 1024
"""Scratch for the products of positions that are taken together, to share each product's set-up."""
TILE_MULTIPLE = 4


@dataclass(frozen=True)
class GateSums:
    """The two products that feed the gates, with the same number of fraction bits."""

    from_input: Projection
    from_hidden: Projection
    bits: int


@dataclass(eq=False, kw_only=True)
class Recurrent(Projecting):
    """Along time each position has its own state. Along positions there is one, from zero on every hop."""

    weight_ih: Array
    weight_hh: Array
    bias_ih: Array
    bias_hh: Array
    axis: Literal["time", "positions"] = "time"
    every: int = 1
    """Along time, it steps on the last of this many hops and holds its output in between."""
    scratch_bytes: int = TILE_BYTES
    carried: bool = False
    """Along positions, each hop goes on from where the last one ended."""
    weight_bits: int = 8
    """As a Conv's."""

    has_cell: ClassVar[bool]
    own_parameters: ClassVar[tuple[str, ...]]
    own_arguments: ClassVar[str]

    @property
    def units(self) -> int:
        return self.output.channels

    @property
    def remembers(self) -> bool:
        return self.axis == "time" or self.carried

    @property
    def macs(self) -> int:
        return self.output.positions * (self.weight_ih.size + self.weight_hh.size) // self.every

    def run_float(self, inputs: list[Array], state: State, observe: Observer) -> Array:
        def step(from_input: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
            return self._float_step(from_input, hidden @ self.weight_hh.T + self.bias_hh, hidden, cell)

        return self.run_steps(
            inputs[0], state, lambda vectors: vectors @ self.weight_ih.T + self.bias_ih, step
        )

    def spare_input_bits(self) -> int:
        return spare_bits_for(self.weight_ih)

    def choose_output(self, proposed: Quantisation) -> Quantisation:
        return Quantisation(16, HIDDEN_SCALE)

    def largest_accumulator(self) -> int:
        return max(self.sums.from_input.largest_sum, self.sums.from_hidden.largest_sum)

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        def step(from_input: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
            return self._integer_step(from_input, self.sums.from_hidden.apply(hidden), hidden, cell)

        return self.run_steps(inputs[0], state, self.sums.from_input.apply, step)

    @cached_property
    def sums(self) -> GateSums:
        offsets, gains = self._gate_adjustments()
        source, hidden = self.inputs[0], self.output
        bits = 8 if self.narrow else self.weight_bits
        from_input = Projection.of(self.weight_ih, self.bias_ih + offsets, source, source.mean_steps, bits)
        from_hidden = Projection.of(self.weight_hh, self.bias_hh, hidden, hidden.mean_steps, bits)
        if self.narrow:
            from_input, from_hidden = from_input.narrowed(GATE_REACH), from_hidden.narrowed(GATE_REACH)
        from_hidden = from_hidden.scaled(gains)
        bits = min(curves.ARGUMENT_BITS, from_input.fraction_bits, from_hidden.fraction_bits)
        if bits < COARSEST_GATE_BITS:
            raise InputError(
                f"{self.name}: its inputs or weights are too large for a fixed-point {self.kind}; "
                "the input's range times the largest weight must be under about 8000"
            )
        return GateSums(from_input.scaled(2.0**bits), from_hidden.scaled(2.0**bits), bits)

    @property
    def steps_together(self) -> bool:
        """Its positions do not wait for one another."""
        return self.axis == "time" and self.output.positions > 1

    @property
    def inner_loop(self) -> InnerLoop:
        """It steps the units of one position or, if they step together, of each until `fresh` is at `end`."""
        vectors = ("const int32_t *fresh", "const int32_t *recalled", "int16_t *hidden", "int16_t *result")
        kind, bits = self.kind.lower(), self.sums.bits
        name, parameters = f"{kind}_units_{self.units}_q{bits}", (*vectors, *self.own_parameters)
        body = render(f"portable/{kind}.c.j2", units=self.units, bits=bits)
        if not self.steps_together:
            return InnerLoop(name, parameters, body)
        body = render("portable/each_position.c.j2", node=self, body=body)
        return InnerLoop(f"{name}_each", (*parameters, "const int32_t *end"), body)

    def kernel(self, plan: ProductPlanner) -> Kernel:
        positions, channels = self.output.positions, self.inputs[0].channels
        rows, tile = len(self.weight_ih), self._tile_positions
        tiles = -(-positions // tile)
        together, kept = (tile, tiles * tile) if self.axis == "time" else (1, 1)
        input_stride, hidden_stride = aligned(channels, 2), aligned(self.units, 2)
        calls = tiles / self.every
        inward = plan(Batch("input", self.sums.from_input, tile, input_stride, calls))
        around = plan(
            Batch("hidden", self.sums.from_hidden, together, hidden_stride, calls * tile / together)
        )

        scratch = [
            Buffer("from_input", np.int32, tile * rows),
            Buffer("from_hidden", np.int32, together * rows),
        ]
        # Products want whole tiles of word-aligned vectors.
        staged = positions > 1 and (input_stride != channels or positions % tile != 0)
        if staged:
            scratch.append(Buffer("staged", np.int16, tile * input_stride))
        memory = [Buffer("hiddens", np.int16, kept * hidden_stride + VECTOR_SLACK)]
        if self.has_cell:
            memory.append(Buffer("cells", np.int32, kept * self.units))
        if self.every > 1:
            memory.append(Buffer("waited", np.int32, 1))
        body = render(
            "portable/recurrent.c.j2",
            node=self,
            tile=tile,
            along_time=self.axis == "time",
            ragged=positions % tile != 0,
            staged=staged,
            input_stride=input_stride,
            hidden_stride=hidden_stride,
            inward=inward,
            around=around,
        )
        kernel = Kernel(
            body,
            self._tables(),
            scratch,
            functions=[self.inner_loop.function()],
            includes=[curves.CURVES_HEADER],
            in_place=(0,) if positions == 1 else (),
        )
        (kernel.state if self.remembers else kernel.scratch).extend(memory)
        return with_products(kernel, inward, around)

    @property
    def _tile_positions(self) -> int:
        positions = self.output.positions
        position_bytes = 4 * len(self.weight_ih) * (2 if self.axis == "time" else 1)
        most = max(self.scratch_bytes // position_bytes // TILE_MULTIPLE, 1) * TILE_MULTIPLE
        tiles = -(-positions // most)
        return positions if tiles == 1 else aligned(-(-positions // tiles), TILE_MULTIPLE)

    def run_steps(
        self,
        values: Array,
        state: State,
        project: Callable[[Array], Array],
        step: Callable[[Array, Array, Array], tuple[Array, Array]],
    ) -> Array:
        vectors = values.reshape(len(values), self.output.positions, -1)
        if self.carried:
            vectors = vectors.reshape(-1, 1, vectors.shape[-1])
        elif self.axis == "positions":
            vectors, state = vectors.swapaxes(0, 1), {}
        zeros = np.zeros((vectors.shape[1], self.units), values.dtype)
        hidden, cell, waited = (
            state.get("hidden", zeros),
            state.get("cell", zeros),
            int(state.get("waited", 0)),
        )
        first = self.every - 1 - waited
        history = [hidden]
        for from_input in project(vectors[first :: self.every]):
            hidden, cell = step(from_input, hidden, cell)
            history.append(hidden)
        state.update(hidden=hidden, cell=cell, waited=np.array((waited + len(vectors)) % self.every))
        outputs = np.stack(history)[(waited + 1 + np.arange(len(vectors))) // self.every]
        if not self.remembers:
            outputs = outputs.swapaxes(0, 1)
        return np.asarray(outputs).reshape(-1, *self.output.shape)

    def _gate_adjustments(self) -> tuple[Array | float, Array | float]:
        """By row, what the integer gates want added to the input's sum, and the hidden sum multiplied by."""
        return 0.0, 1.0

    def _table(self, name: str, values: Array, lookups_a_unit: int) -> Constant:
        """A table comes through the cache, so each entry is fetched at most once a hop."""
        return Constant(
            name, values, reads=int(lookups_a_unit * self.output.size >= self.every * values.size)
        )

    @abstractmethod
    def _tables(self) -> list[Constant]: ...

    @abstractmethod
    def _float_step(
        self, from_input: Array, from_hidden: Array, hidden: Array, cell: Array
    ) -> tuple[Array, Array]:
        """The next hidden state and cell."""

    @abstractmethod
    def _integer_step(
        self, from_input: Array, from_hidden: Array, hidden: Array, cell: Array
    ) -> tuple[Array, Array]: ...


@dataclass(eq=False, kw_only=True)
class Gru(Recurrent):
    """Rows are the reset gates, the update gates, then the candidates."""

    has_cell: ClassVar[bool] = False
    own_parameters: ClassVar[tuple[str, ...]] = ("const int16_t *gates", "const int32_t *candidates")
    own_arguments: ClassVar[str] = "gates + 512, candidates + 128"

    def _gate_adjustments(self) -> tuple[Array, Array]:
        # Half a table step makes a gate take its nearest entry. A Q15 gate halves what SMLAWB multiplies.
        is_gate = np.arange(3 * self.units) < 2 * self.units
        return np.where(is_gate, 0.5 / 2**curves.GATE_BITS, 0.0), np.where(is_gate, 1.0, 2.0)

    def _tables(self) -> list[Constant]:
        return [
            self._table("gates", curves.GATE_TABLE, 2),
            self._table("candidates", curves.CANDIDATE_TABLE, 1),
        ]

    def _float_step(
        self, from_input: Array, from_hidden: Array, hidden: Array, cell: Array
    ) -> tuple[Array, Array]:
        split = 2 * self.units
        gates = curves.real_sigmoid(from_input[:, :split] + from_hidden[:, :split])
        candidate = np.tanh(from_input[:, split:] + gates[:, : self.units] * from_hidden[:, split:])
        return candidate + gates[:, self.units :] * (hidden - candidate), cell

    def _integer_step(
        self, from_input: Array, from_hidden: Array, hidden: Array, cell: Array
    ) -> tuple[Array, Array]:
        split, bits = 2 * self.units, self.sums.bits
        gates = curves.gate(from_input[:, :split] + from_hidden[:, :split], bits)
        recalled = curves.scale_half(from_hidden[:, split:], gates[:, : self.units])
        candidate = curves.candidate(from_input[:, split:] + recalled, bits)
        # The candidate's low half dithers the truncation, so a slow state still moves on average.
        return (candidate + 2 * gates[:, self.units :] * (hidden - (candidate >> 16))) >> 16, cell


@dataclass(eq=False, kw_only=True)
class Lstm(Recurrent):
    """Rows are the input gates, the forget gates, the candidates, then the output gates."""

    int8: Int8Steps | None = None
    """The arithmetic of one that came quantised. Its input's weights and both biases are then empty."""
    cell_limit: float = math.inf
    """Of the cell's magnitude. It is so wide that tanh cannot tell whether it has been applied yet."""

    has_cell: ClassVar[bool] = True
    own_parameters: ClassVar[tuple[str, ...]] = ("int32_t *cell", "const int32_t *sigmoids")
    own_arguments: ClassVar[str] = "cell, sigmoids + 256"

    @property
    def cell_steps(self) -> int | None:
        """The limit as an integer, if it is any narrower than the cell's own."""
        steps = self.cell_limit * 2**CELL_BITS
        return math.ceil(steps) if steps < 2**30 else None

    def largest_accumulator(self) -> int:
        return self.int8.product.largest_accumulator() if self.int8 else super().largest_accumulator()

    def run_integer(self, inputs: list[Array], state: State) -> Array:
        return self.int8.run(inputs[0], state) if self.int8 else super().run_integer(inputs, state)

    def portable_kernel(self) -> Kernel:
        if self.int8:
            return self.int8.kernel_around(self.int8.product.portable_kernel(), self.output.positions)
        return super().portable_kernel()

    def _tables(self) -> list[Constant]:
        return [self._table("sigmoids", curves.SIGMOID_TABLE, 5)]

    def _float_step(
        self, from_input: Array, from_hidden: Array, hidden: Array, cell: Array
    ) -> tuple[Array, Array]:
        sums = (from_input + from_hidden).reshape(-1, 4, self.units).swapaxes(0, 1)
        admit, keep, _, show = curves.real_sigmoid(sums)
        cell = np.clip(keep * cell + admit * np.tanh(sums[2]), -self.cell_limit, self.cell_limit)
        return show * np.tanh(cell), cell

    def _integer_step(
        self, from_input: Array, from_hidden: Array, hidden: Array, cell: Array
    ) -> tuple[Array, Array]:
        sums = (from_input + from_hidden).reshape(-1, 4, self.units).swapaxes(0, 1)
        admit, keep, _, show = curves.sigmoid(sums, self.sums.bits)
        candidate = curves.tanh(sums[2], self.sums.bits)
        # The candidate's low bits dither the truncation, so a slow cell still moves on average.
        inflow = curves.high_word(admit, candidate) + candidate % 2**INFLOW_SPARE_BITS
        cell = saturate((keep * cell + (inflow << (CELL_BITS + 2))) >> curves.CURVE_BITS, 31)
        shown = curves.high_word(show, curves.tanh(cell, CELL_BITS))
        cell = np.clip(cell, -steps, steps) if (steps := self.cell_steps) else cell
        return saturate(rounding_shift(shown, 13), 16), cell
