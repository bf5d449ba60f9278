"""Runs a firmware in a thread, behind a pseudo-terminal that stands for the board's serial port."""

import array
import fcntl
import functools
import os
import threading
import tty
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

from serial import serialposix

from ossicle.compiler.target import Core, Target
from ossicle.device.boards import load_board
from ossicle.device.emulator import native
from ossicle.device.emulator.bench import Bench
from ossicle.device.emulator.blocks import Block, BlockTable
from ossicle.device.emulator.chips import find_chip
from ossicle.device.emulator.chips.chip import Specimen
from ossicle.device.emulator.chips.nvic import HARD_FAULT
from ossicle.device.emulator.cores import CoreTiming, load_timing
from ossicle.device.emulator.machine import Machine
from ossicle.device.emulator.rules import RuleBroken
from ossicle.support.errors import ToolError

_FAULTS = {
    native.Fault.FPU_DISABLED: "runs before CPACR enables the FPU",
    native.Fault.UNALIGNED: "has an address that is not a multiple of 4",
    native.Fault.STALE_READ: "reads a cached line that DMA has written since it was last invalidated",
}


class FunctionProfile(NamedTuple):
    name: str
    instructions: int
    cycles: int  # estimated, stalls included
    stall_cycles: int


def _settings(core: Core, timing: CoreTiming[Hashable]) -> native.Shared:
    shared = native.Shared(predictor_entries=timing.predictor_entries)
    if core.cache_line_bytes:
        shared.line_shift = core.cache_line_bytes.bit_length() - 1
        code_bytes, code_ways = timing.code_cache or (0, 0)
        shared.code_cache = native.CacheSettings(0, code_bytes >> shared.line_shift, code_ways)
        data_lines = core.data_cache_bytes >> shared.line_shift
        shared.data_cache = native.CacheSettings(0, data_lines, timing.data_cache_ways)
    return shared


class EmulatedBoard:
    """`target`, or the default board, with `elf` in its flash, powered for as long as the `with` block lasts.

    A firmware that breaks one of the chip's rules closes the port, and leaving the block raises the cause.
    `bench` is what is wired to its pins. With one, time passes only as `Bench.run` describes.
    """

    def __init__(
        self,
        elf: Path,
        *,
        target: Target | None = None,
        revision: str = "V",
        external_clock: bool = True,
        bench: Bench | None = None,
    ) -> None:
        target = target or load_board()
        chip, timing = find_chip(target), load_timing(target.core)
        self._shared = _settings(target.core, timing)
        self._cpu = Machine(elf, self._shared, timing.processor, chip.memory_map(target))
        self._hook = native.load_hook()
        self._table = BlockTable(self._cpu.read, timing)
        self._bench = bench or Bench()
        self._bench.connect(self._shared, paced=bench is not None)
        specimen = Specimen(revision, external_clock, self._bench)
        self._new_chip = functools.partial(chip, target, self._shared, specimen)
        self._chip = self._new_chip(self._cpu.ram_written, None)
        self._failure: Exception | None = None
        self._powered = True
        self._reset_pressed, self._reset_done = threading.Event(), threading.Event()
        callbacks: dict[str, Callable[..., int | None]] = {
            "describe_block": self._table.describe_block,
            "time_block": self._table.time_block,
            "read_register": lambda *access: self._chip.read_register(*access),
            "write_register": lambda *access: self._chip.write_register(*access),
            "catch_up": lambda: self._chip.catch_up(),
            "check_line": lambda receiving: self._chip.check_line(bool(receiving), self._host_baud()),
            "report_fault": self._report_fault,
        }
        for name, callback in callbacks.items():
            setattr(self._shared, name, native.CALLBACKS[name](functools.partial(self._guarded, callback)))

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            board_end, self._host_end = os.openpty()
            self._board_end = stack.enter_context(os.fdopen(board_end, "rb", buffering=0))
            self._woken, self._waker = os.pipe()
            for descriptor in (self._host_end, self._woken, self._waker):
                stack.callback(os.close, descriptor)
            tty.setraw(self._host_end)
            os.set_blocking(board_end, False)
            os.set_blocking(self._woken, False)
            self.port = os.ttyname(self._host_end)
            self._machine = self._hook.machine_open(
                self._cpu.engine._uch, self._shared, board_end, self._woken
            )
            if not self._machine:
                raise ToolError("the emulated board could not attach to Unicorn")
            stack.callback(self._hook.machine_close, self._machine)
            self._bench.power_on(self._wake)
            thread = threading.Thread(target=self._live, name="emulated board", daemon=True)
            thread.start()
            stack.callback(thread.join)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._powered = False
        self._interrupt()
        self._resources.close()
        if self._failure and (error is None or isinstance(error, Exception)):
            raise self._failure

    @property
    def instructions(self) -> int:
        """Executed since power-on. A firmware that waits for the host adds hardly any."""
        return int(self._shared.instructions)

    @property
    def overruns(self) -> int:
        """Bytes lost because the receive FIFO was full."""
        return int(self._shared.overruns)

    @property
    def blocks(self) -> list[Block]:
        """Every stretch of straight-line code that has run."""
        return list(self._table.blocks.values())

    def reset(self) -> None:
        """Press the reset button. RAM keeps its contents."""
        self._reset_done.clear()
        self._reset_pressed.set()
        self._interrupt()
        while not self._failure and not self._reset_done.wait(0.1):
            pass

    def profile(self) -> list[FunctionProfile]:
        """What each function has cost since power-on, the dearest first."""
        instructions: Counter[str] = Counter()
        cycles: Counter[str] = Counter()
        stalls: Counter[str] = Counter()
        for block in self.blocks:
            name = self._cpu.function_at(block.native.address)
            instructions[name] += block.native.runs * len(block.code)
            cycles[name] += block.native.cycles
            stalls[name] += block.native.stalls
        return [
            FunctionProfile(name, instructions[name], total, stalls[name])
            for name, total in cycles.most_common()
        ]

    def _interrupt(self) -> None:
        self._shared.stop = 1
        self._wake()

    def _wake(self) -> None:
        os.write(self._waker, b"!")

    def _guarded(self, callback: Callable[..., int | None], *arguments: int) -> int:
        """An exception cannot cross C, so it stops the core and waits for the end of the `with` block."""
        try:
            return callback(*arguments) or 0
        except Exception as error:
            self._fail(error)
            return 0

    def _fail(self, error: Exception) -> None:
        if isinstance(error, RuleBroken):
            function = self._cpu.function_at(self._cpu.place)
            error = RuleBroken(f"the emulated board stopped in {function}: {error}")
        self._failure = self._failure or error
        self._shared.stop = 1

    def _report_fault(self, fault: int, address: int, size: int, index: int) -> None:
        place, instruction = self._table.blocks[address, size].code[index]
        causes = _FAULTS | {native.Fault.MEMORY_NOT_READY: self._chip.unready_memory}
        raise RuleBroken(f"`{instruction.text}` at {place:#010x} {causes[native.Fault(fault)]}")

    def _host_baud(self) -> int:
        settings = array.array("I", [0] * 16)
        fcntl.ioctl(self._host_end, serialposix.TCGETS2, settings)
        return settings[10]

    def _live(self) -> None:
        try:
            while self._powered and not self._failure:
                self._run_until_reset()
                self._chip.catch_up()
                if self._powered:
                    self._chip = self._new_chip(lambda: False, self._chip)
        except Exception as error:
            self._fail(error)
        self._bench.power_off(self._failure)
        if self._failure:
            self._board_end.close()

    def _run_until_reset(self) -> None:
        shared = self._shared
        self._hook.machine_reset(self._machine)
        shared.resume_at = self._cpu.reset()
        with suppress(BlockingIOError):
            os.read(self._woken, 4096)
        shared.stop = 0
        if self._reset_pressed.is_set():
            self._reset_pressed.clear()
            self._reset_done.set()
        enter = functools.partial(self._hook.enter_exception, self._machine, HARD_FAULT)
        while self._powered and (error := self._hook.machine_run(self._machine)):
            self._cpu.enter_hard_fault(error, self._chip.registers, enter)
