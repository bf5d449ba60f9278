"""Thumb-2 machine code as instructions with parsed operands."""

import functools
import re
from dataclasses import dataclass

import capstone

_ALIASES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}
_REGISTER = re.compile(r"\b(?:[rsd]\d+|sb|sl|fp|ip|sp|lr|pc)\b")
_IMMEDIATE = re.compile(r"#(-?(?:0x[0-9a-f]+|\d+))(?![\d.])")
_SHIFT = re.compile(r", (lsl|lsr|asr|ror) #(\w+)")
_CONDITION = "eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_CONDITIONAL_BRANCH = re.compile(f"b({_CONDITION})")
_CONDITION_SUFFIX = re.compile(f"({_CONDITION})$")
_SETS_FLAGS = re.compile("(ad[cd]|sub|sbc|rsb|and|or[rn]|eor|bic|mov|mvn|ls[lr]|asr|ror|rrx|mul)s")
COMPARISONS = ("cmp", "cmn", "tst", "teq")


@dataclass(frozen=True, eq=False)
class Instruction:
    name: str  # without condition, width, data type or the flag-setting s
    text: str
    conditional: bool
    sets_flags: bool
    registers: tuple[str, ...]  # all but those that form an address
    address: tuple[str, ...]  # base, then index
    immediate: int | None
    shift: tuple[str, int] | None
    writeback: bool
    post_indexed: bool

    @property
    def transfers_many(self) -> bool:
        return self.name.removeprefix("v").startswith(("ldm", "stm", "push", "pop"))

    @property
    def loads(self) -> bool:
        return self.name.removeprefix("v").startswith(("ld", "pop"))

    @property
    def stores(self) -> bool:
        return self.name.removeprefix("v").startswith(("st", "push"))

    @functools.cached_property
    def words(self) -> tuple[str, ...]:
        """The registers, with each double split into its two singles."""
        return tuple(word for register in self.registers for word in _words(register))

    @functools.cached_property
    def transfer_bytes(self) -> int:
        if self.name.startswith(("ldr", "str")) and self.name[-1] in "bh":
            return 1 if self.name[-1] == "b" else 2
        return 4 if self.name in ("strex", "pld", "pli") else 4 * len(self.words)


def _words(register: str) -> tuple[str, ...]:
    if register[0] != "d":
        return (register,)
    return (f"s{2 * int(register[1:])}", f"s{2 * int(register[1:]) + 1}")


def _registers(text: str) -> tuple[str, ...]:
    return tuple(_ALIASES.get(name, name) for name in _REGISTER.findall(text))


@functools.lru_cache(maxsize=1 << 16)
def _parse(mnemonic: str, operands: str, conditional: bool) -> Instruction:
    name = mnemonic.partition(".")[0]
    if conditional or _CONDITIONAL_BRANCH.fullmatch(name):
        name, conditional = _CONDITION_SUFFIX.sub("", name), True
    sets_flags = _SETS_FLAGS.fullmatch(name) is not None
    shift = _SHIFT.search(operands)
    immediate = _IMMEDIATE.search(_SHIFT.sub("", operands))
    data, _, address = operands.partition("[")
    stack = name.removeprefix("v") in ("push", "pop")
    if "{" in operands:
        address, _, data = ("sp" + operands if stack else operands).partition("{")
    return Instruction(
        name=name[:-1] if sets_flags else name,
        text=f"{mnemonic} {operands}".strip(),
        conditional=conditional,
        sets_flags=sets_flags or name in COMPARISONS,
        registers=_registers(data),
        address=_registers(address),
        immediate=int(immediate[1], 0) if immediate else None,
        shift=(shift[1], int(shift[2], 0)) if shift else None,
        writeback=stack or "!" in operands or "], " in operands,
        post_indexed="], " in operands,
    )


def decode(code: bytes, address: int) -> list[tuple[int, Instruction]]:
    """Each instruction with its address, up to the first that is undefined."""
    disassembler = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    # FPv5's selects, roundings and maxima decode only as Armv8.
    disassembler.mode |= capstone.CS_MODE_V8
    decoded = []
    under_condition = 0
    for place, _, mnemonic, operands in disassembler.disasm_lite(code, address):
        decoded.append((place, _parse(mnemonic, operands, under_condition > 0)))
        under_condition = len(mnemonic) - 1 if mnemonic.startswith("it") else under_condition - 1
    return decoded
