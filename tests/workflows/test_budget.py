import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from ossicle.device.boards import load_board
from ossicle.reporting.budget import Budget
from ossicle.reporting.footprint import read_footprint
from ossicle.reporting.report import Region, Symbol, Timing
from ossicle.reporting.units import parse_size
from ossicle.support.errors import InputError


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4MB", 4_000_000),
        ("4MiB", 4_194_304),
        ("1.5 kB", 1500),
        ("76kib", 77_824),
        ("512", 512),
        ("0x400", 1024),
    ],
)
def test_sizes_mean_what_they_say(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 0),
        (["--flash", "1MB"], 0),
        (["--flash", "999999"], 1),
        (["--flash", "0"], 1),
        (["--ram", "69KiB"], 0),
        (["--ram", "69kB"], 1),
        (["--region", "DTCM=64KiB"], 1),
        (["--stack", "1200"], 0),
        (["--stack", "1KiB"], 1),
        (["--hop-time", "2ms"], 0),
        (["--hop-time", "1999us"], 1),
        (["--cycles", "960,000"], 0),
        (["--cycles", "0.959M"], 1),
        (["--load", "12.5%"], 0),
        (["--load", "12.4"], 1),
        (["--latency", "80ms"], 0),
        (["--latency", "0.079s"], 1),
        (["--cycles", "9,6"], 2),
        (["--cycles", "inf"], 2),
        (["--latency", "80"], 2),
        (["--flash", "4M"], 2),
        (["--flash", "-1"], 2),
        (["--flash", "nan"], 2),
        (["--hop-time", "4"], 2),
        (["--region", "sram9=1MB"], 2),
        (["--region", "dtcm"], 2),
        (["--min-pesq", "2"], 2),
    ],
)
def test_report_gates(ossicle, report, saved, arguments, code):
    assert ossicle("budget", saved(report), *arguments)[0] == code


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"flash_bytes": 2**21 + 1}, "flash is 2,097,153 bytes, over the chip limit"),
        ({"ram_bytes": 2**20 + 1}, "RAM is 1,048,577 bytes, over the chip limit"),
        ({"regions": [Region(name="dtcm", kind="ram", used_bytes=9, size_bytes=8)]}, "dtcm"),
        ({"total": Timing(cycles_mean=1, cycles_max=7_680_001)}, "deadline"),
        ({"stack_bytes": 4097}, "reserved"),
        ({"total": Timing(cycles_mean=1, cycles_max=99_840_000), "stages": {}}, "208.000 ms"),
        ({"bit_exact": False}, "not bit-exact"),
        ({"fine_tuned": False}, "--timing-only"),
        ({"notes": ["calibrated on noise (--timing-only): time and size hold"]}, "--timing-only"),
    ],
)
def test_the_chip_and_the_deadline_apply_under_any_budget(ossicle, report, saved, changes, cause):
    code, _, error = ossicle("budget", saved(report, **changes), "--flash", "1GB", "--ram", "1GB")
    assert code == 1
    assert cause in error


def test_a_limit_that_was_not_measured_is_refused(ossicle, report, saved, foreign_elf):
    unmeasured = saved(report, measured_on=None, stages={}, total=None, stack_bytes=None)
    assert ossicle("budget", unmeasured)[0] == 0
    assert ossicle("budget", unmeasured, "--hop-time", "9ms")[0] == 2
    assert ossicle("budget", unmeasured, "--stack", "9kB")[0] == 2
    assert ossicle("budget", foreign_elf(), "--hop-time", "9ms")[0] == 2


def test_every_format_is_written_on_failure_and_keeps_names_as_text(ossicle, report, saved, tmp_path):
    name = "operator|<b>&\x01"
    path = saved(report, largest_symbols=[Symbol(name=name, size_bytes=7, memories=["flash"])])
    junit, markdown = tmp_path / "out/budget.xml", tmp_path / "out/budget.md"
    code, output, _ = ossicle(
        "budget", path, "--flash", "1kB", "--json", "--junit", junit, "--markdown", markdown
    )
    outcome = json.loads(output)
    assert (code, outcome["passed"], outcome["largest_symbols"]["flash"][0]["name"]) == (1, False, name)
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == (str(len(outcome["limits"])), "1")
    assert "operator|<b>&" in suite.find("testcase/failure").text
    assert r"| operator\|\<b\>\&? | 7 |" in markdown.read_text()


@pytest.mark.parametrize("flash", [0x08000000, 0x00000000, 0x10000000])
def test_footprint_agrees_with_binutils(foreign_elf, flash):
    elf = foreign_elf(flash=flash)
    text, data, bss = map(int, subprocess.check_output(["arm-none-eabi-size", elf]).split()[6:9])
    footprint = read_footprint(elf, load_board())
    assert (footprint.flash_bytes, footprint.ram_bytes) == (text + data, data + bss)
    assert footprint.stack_reserved_bytes == 2048
    used = {region.name: region.used_bytes for region in footprint.regions if region.used_bytes}
    assert used == ({"flash": text + data, "dtcm": data + bss} if flash == 0x08000000 else {})


def test_an_elf_over_budget_names_its_largest_symbols(ossicle, foreign_elf):
    code, output, _ = ossicle("budget", foreign_elf(), "--ram", "6kB", "--json")
    assert code == 1
    assert [symbol["name"] for symbol in json.loads(output)["largest_symbols"]["RAM"]] == [
        "buffer",
        "settings",
    ]


def test_another_chip_can_leave_the_board_out(ossicle, foreign_elf):
    elf = foreign_elf(buffer=200_000)
    assert ossicle("budget", elf)[0] == 1
    assert ossicle("budget", elf, "--board", "none")[0] == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reports_saved_on_windows_load(ossicle, report, tmp_path, encoding):
    (tmp_path / "report.json").write_text(report.to_json(), encoding=encoding, newline="\r\n")
    assert ossicle("budget", tmp_path / "report.json")[0] == 0


def test_broken_files_get_one_line(ossicle, report, foreign_elf, tmp_path):
    elf, fields = foreign_elf().read_bytes(), report.model_dump()
    contents = [b"", b"[]", b"{", b"\xff\xfe\x00", elf[:30], elf[: len(elf) // 2], elf[:-100]]
    for change in ({"schema": 2}, {"flash_bytes": "big"}, {"flash_bytes": -1}, {"hop_ms": float("nan")}):
        contents.append(json.dumps(fields | change).encode())
    paths = [tmp_path / "absent", tmp_path, sys.executable]
    for index, content in enumerate(contents):
        paths.append(tmp_path / f"broken{index}")
        paths[-1].write_bytes(content)
    for path in paths:
        code, output, error = ossicle("budget", path)
        assert (code, output, error.count("\n")) == (2, "", 1), error
        assert str(path) in error


def test_the_report_is_never_overwritten(ossicle, report, saved):
    path = saved(report)
    before = path.read_bytes()
    assert ossicle("budget", path, "--junit", path)[0] == 2
    assert path.read_bytes() == before


def test_a_timing_only_build_passes_only_when_asked_for(ossicle, report, saved):
    assert ossicle("budget", saved(report, fine_tuned=False), "--timing-only")[0] == 0


def test_a_run_with_no_timings_does_not_meet_the_deadline(ossicle, report, saved):
    assert ossicle("budget", saved(report, stages={}, total=None))[0] == 2


COUNTED = Timing(cycles_mean=None, cycles_max=None, instructions_mean=500)


@pytest.mark.parametrize(
    "changes", [{"measured_on": "simulator"}, {"stages": {"a": COUNTED}, "total": COUNTED}]
)
def test_no_time_gate_passes_without_cycles_that_mean_something(ossicle, report, saved, changes):
    path = saved(report, **changes)
    assert ossicle("budget", path, "--hop-time", "1s")[0] == ossicle("budget", path, "--cycles", "1G")[0] == 2
    code, output, error = ossicle("budget", path)
    assert (code, "deadline" in output, "Time is not checked" in error) == (0, False, True)


def test_a_bare_core_is_held_to_its_own_memories(ossicle, report, saved):
    flash = Region(name="flash", kind="flash", used_bytes=9, size_bytes=8)
    assert ossicle("budget", saved(report, board="cortex-m4f"))[0] == 0
    assert ossicle("budget", saved(report, board="cortex-m4f", regions=[flash]))[0] == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["absent.json"],
        ["report.json", "--flash", "4M"],
        ["report.json", "--region", "sram9=1MB"],
        ["report.json", "--flesh", "4MB"],
        ["report.json", "--clips", ".", "--min-pesq", "nan"],
        ["report.json", "--clips", ".", "--min-stoi", "high"],
        [],
    ],
)
def test_stopping_early_leaves_no_green_verdict(ossicle, report, saved, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = ["--junit", "budget.xml", "--markdown", "budget.md"]
    assert ossicle("budget", saved(report), *files)[0] == 0
    assert ossicle("budget", *arguments, *files)[0] == 2
    assert ElementTree.parse("budget.xml").find("testsuite/testcase/error") is not None
    assert "FAIL" in (tmp_path / "budget.md").read_text()


@pytest.mark.parametrize("bound", [float("nan"), float("inf"), -1])
def test_python_budgets_must_be_numbers(bound):
    with pytest.raises(InputError):
        Budget(hop_ms=bound)


def test_a_report_gives_its_load_only_where_time_means_something(report, saved):
    assert json.loads(saved(report).read_text())["load"] == 0.125
    assert json.loads(saved(report, measured_on="simulator").read_text())["load"] is None


def test_a_size_that_the_firmware_did_not_give_is_not_checked(ossicle, report, saved):
    path = saved(report, board="own", regions=[], flash_bytes=0)
    assert ossicle("budget", path, "--ram", "69KiB", "--load", "13%")[0] == 0
    assert ossicle("budget", path, "--flash", "1MB")[0] == 2
