"""The report of an exported library, measured on a board that Ossicle knows nothing of."""

from ossicle.reporting.report import Report

OWN_BOARD = "own"
# By the part number in CPUID.
_CORES = {
    0xC23: "cortex-m3",
    0xC24: "cortex-m4f",
    0xC27: "cortex-m7",
    0xD21: "cortex-m33",
    0xD22: "cortex-m55",
    0xD23: "cortex-m85",
}


def on_own_board(report: Report, cpuid: int) -> Report:
    """Without what was assumed of the default board."""
    core = _CORES.get(cpuid >> 4 & 0xFFF, f"CPUID 0x{cpuid:08X}")
    unknown = dict.fromkeys(("stack_bytes", "stack_reserved_bytes"))
    given = report.flash_bytes and report.ram_bytes
    notes = [] if given else ["the firmware does not give its flash and RAM"]
    return report.model_copy(
        update={"board": OWN_BOARD, "core": core, "regions": [], "notes": notes, **unknown}
    )
