"""Builds the C hook, and mirrors the structures of hook/hook.h."""

import ctypes
import functools
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_int, c_int32, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from importlib import metadata
from pathlib import Path
from typing import Any

import unicorn

from ossicle.compiler.host import build_shared_library

Operation = IntEnum(
    "Operation", "REGISTER LOAD_WORD LOAD_HALF LOAD_BYTE ADD SUB MUL AND LSL LSR ASR", start=0
)
AccessKind = IntEnum("AccessKind", "READ WRITE PRELOAD", start=0)
BranchKind = IntEnum("BranchKind", "NONE DIRECT CONDITIONAL INDIRECT ENDLESS", start=0)
RegionKind = IntEnum("RegionKind", "TIGHTLY_COUPLED CACHED NOT_READY", start=0)
Fault = IntEnum("Fault", "FPU_DISABLED UNALIGNED MEMORY_NOT_READY STALE_READ", start=0)
NEVER = (1 << 64) - 1
UNCACHED, DIRTY, UNSAVED, STALE = 1, 2, 4, 8


def _fields(kind: Any, names: str) -> tuple[tuple[str, Any], ...]:
    return tuple((name, kind) for name in names.split())


class AddressStep(Structure):
    _fields_ = _fields(c_uint32, "operation left_step left_offset right_step right_offset")


class MemoryAccess(Structure):
    _fields_ = _fields(c_uint32, "offset size kind scatter instruction")


class AccessGroup(Structure):
    _fields_ = (
        *_fields(c_uint32, "step first_offset access_count"),
        ("accesses", POINTER(MemoryAccess)),
        ("picks_bank", c_uint32),
        ("unaligned_cost", c_uint32 * 4),
        ("unaligned_fault", c_int32 * 4),
    )


class BlockTiming(Structure):
    _fields_ = (*_fields(c_uint32, "entry banks cycles exit_fallen exit_taken"), ("next", c_void_p))


class BlockRecord(Structure):
    _fields_ = (
        *_fields(c_uint32, "address size instruction_count step_count group_count"),
        ("steps", POINTER(AddressStep)),
        ("groups", POINTER(AccessGroup)),
        ("first_float", c_int32),
        *_fields(c_uint32, "branch mispredict_cost"),
        *_fields(c_uint64, "runs cycles stalls predicted_since"),
        *_fields(c_uint32, "predicted_target confidence"),
        *_fields(c_void_p, "timings next"),
    )


class BusRegion(Structure):
    _fields_ = (*_fields(c_uint32, "kind latency occupancy"), ("lines", c_void_p))


class ExceptionState(Structure):
    _fields_ = (("priority", ctypes.c_int16), *_fields(c_bool, "enabled pending active asserted"))


class DmaTransfer(Structure):
    _fields_ = (*_fields(c_uint32, "start size next"), ("due", c_uint64), ("cycles_a_byte", ctypes.c_double))


class CacheSettings(Structure):
    _fields_ = _fields(c_uint32, "enabled lines ways")


class MappedMemory(Structure):
    _fields_ = (("contents", c_void_p), ("size", c_uint32))


CALLBACKS = {
    "describe_block": CFUNCTYPE(c_void_p, *[c_uint32] * 2),
    "time_block": CFUNCTYPE(c_void_p, *[c_uint32] * 4),
    "read_register": CFUNCTYPE(c_uint32, *[c_uint32] * 2),
    "write_register": CFUNCTYPE(None, *[c_uint32] * 3),
    "catch_up": CFUNCTYPE(None),
    "check_line": CFUNCTYPE(None, c_uint32),
    "report_fault": CFUNCTYPE(None, *[c_uint32] * 4),
}


class Shared(Structure):
    _fields_ = (
        *_fields(c_uint64, "cycles instructions overruns cycles_asleep next_event next_look last_sent"),
        *_fields(c_uint32, "stop resume_at summoned turnaround runs_free core_stalled"),
        *_fields(c_uint32, "vector_table exception_count active_exception subpriority_bits"),
        *_fields(c_uint32, "stacks_floats default_fpscr serial_exception serial_control transfer_count"),
        ("transfers", DmaTransfer * 16),
        ("exceptions", ExceptionState * 256),
        *_fields(c_uint32, "fpu_enabled predictor_entries line_shift serial_port"),
        *_fields(CacheSettings, "code_cache data_cache"),
        *_fields(c_uint32, "counter_running counter_offset"),
        *_fields(c_uint32, "receiver_enabled transmitter_enabled fifo_depth cycles_per_byte"),
        ("line_checked", c_uint32 * 2),
        ("regions", BusRegion * 256),
        ("memories", MappedMemory * 256),
        *CALLBACKS.items(),
    )


@functools.cache
def load_hook() -> ctypes.CDLL:
    files = {
        path.name: path.read_text(encoding="utf-8") for path in (Path(__file__).parent / "hook").iterdir()
    }
    home = Path(unicorn.__file__).parent
    files["unicorn.version"] = metadata.version("unicorn")  # Part of the cache's key.
    flags = ["-std=gnu11", "-O2", "-flto", "-fno-semantic-interposition"]
    flags += ["-Wl,--no-as-needed", str(home / "lib/libunicorn.so.2")]
    hook = build_shared_library(files, include_dirs=[home / "include"], flags=flags)
    hook.machine_open.argtypes = [c_void_p, POINTER(Shared), c_int, c_int]
    hook.machine_open.restype = c_void_p
    for function in (hook.machine_reset, hook.machine_close, hook.machine_run):
        function.argtypes = [c_void_p]
    hook.enter_exception.argtypes = [c_void_p, c_uint32]
    hook.enter_exception.restype = c_bool
    return hook
