"""Cores with no board, a core that a user adds, and boards that the emulator does not model."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from ossicle.compiler.calibration import calibrate
from ossicle.compiler.driver import compile_network
from ossicle.compiler.graph import Graph
from ossicle.compiler.operators.conv import Conv
from ossicle.compiler.target import BOARDS, Target, load_core
from ossicle.compiler.tensor import Tensor
from ossicle.device import boards
from ossicle.device.build import build_firmware
from ossicle.device.connect import connect
from ossicle.device.emulator import EmulatedBoard
from ossicle.device.measure import measure_network
from ossicle.device.site import Site
from ossicle.support.errors import InputError, ToolError

TOY_CORE = """
version = 1
compiler_flags = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
features = ["dsp", "fpu"]
issue_width = 1
clock_hz = 10_000_000
timing = "timing.py"

[memories]
rom = { role = "flash", start = 0x10000000, size = 0x20000 }
near = { role = "fast data", start = 0x21000000, size = 0x10000 }
"""
TOY_TIMING = """
from unicorn import arm_const
from ossicle.device.emulator.cores.single_issue import SingleIssueTiming

class Toy(SingleIssueTiming):
    processor = arm_const.UC_CPU_ARM_CORTEX_M4

    def cycles(self, instruction):
        return 3

    def unaligned_cycles(self, size, misalignment, stores):
        return 0

TIMING = Toy()
"""


def measured_on(target):
    random = np.random.default_rng(0)
    signal = random.standard_normal((2, 40, 16)).astype(np.float32)
    source, result = Tensor("source", (40, 16)), Tensor("result", (40, 24))
    weight, bias = random.standard_normal((24, 1, 1, 16)).astype(np.float32), np.zeros(24, np.float32)
    graph = Graph(
        [source], [result], [Conv(name="mix", inputs=[source], output=result, weight=weight, bias=bias)]
    )
    compiled = compile_network(graph, calibrate(graph, [[signal]]), target=target)
    return measure_network(compiled, [compiled.inputs[0].format.quantise(signal)], board=target)


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy.toml").write_text(TOY_CORE)
    (tmp_path / "timing.py").write_text(TOY_TIMING)
    return tmp_path / "toy.toml"


def test_a_core_from_one_folder_outside_the_package(toy):
    measured = measured_on(Site.choose(core=str(toy)).target)
    assert measured.bit_exact
    assert measured.total.cycles == pytest.approx(3 * measured.total.instructions, abs=6)
    assert measured.info.clock_hz == 10_000_000
    assert list(measured.info.memory) == ["rom", "near"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "`version` must be 1"),
        ("issue_width", "issue_widht", "toy.toml: issue_wid"),
        ("clock_hz = 10_000_000", "clock_hz = 0", "clock_hz: .*greater than 0"),
        ('"fast data"', '"flash"', "no two with one role"),
        ("0x21000000", "0x21000400", "its own multiple of 0x1000000"),
        ("timing.py", "absent.py", "absent.py, does not exist"),
        ('timing = "timing.py"', "", "no cycle model"),
        ("[memories]", "[memories", "is not TOML"),
    ],
)
def test_a_faulty_core_is_refused_with_the_cause(toy, old, new, message):
    toy.write_text(TOY_CORE.replace(old, new))
    with pytest.raises(InputError, match=message):
        Site.choose(core=str(toy))


@pytest.mark.parametrize(
    ("core", "least", "most"), [("cortex-m4f", 1.1, 1.8), ("cortex-m33", 1, 1.4), ("cortex-m7", 0.5, 0.8)]
)
def test_a_core_with_no_board(core, least, most):
    measured = measured_on(Site.choose(core=core, clock_hz=64_000_000).target)
    assert measured.bit_exact
    assert (measured.info.measured_on, measured.info.clock_hz) == ("emulator", 64_000_000)
    assert measured.info.memory == measured.firmware.memory
    assert list(measured.info.memory) == ["flash", "ram"]
    assert least < measured.total.cycles / measured.total.instructions < most


def test_the_m55_has_exact_instructions_and_no_cycles(echo_files, tmp_path):
    target = Site.choose(core="cortex-m55").target
    measured = measured_on(target)
    assert measured.bit_exact
    assert (measured.info.measured_on, measured.total.cycles) == ("emulator", None)
    # More state than the machine's TCM holds.
    firmware = build_firmware(target, echo_files(ballast=600_000), tmp_path)
    silence = np.zeros(128, np.int16)
    with connect(target, firmware, emulate=True) as link:
        turns = [0, 1, 2, 3, 1237, 20_000_001]
        counts = [
            link.infer([silence, np.array([each, 0], np.uint32)]).layers[1].instructions for each in turns
        ]
        assert [count - counts[0] for count in counts] == [2 * each for each in turns]
        assert counts[0] <= 8
        with pytest.raises(ToolError, match=r"hard fault in misbehave .*undefined instruction"):
            link.infer([silence, np.array([0, 3], np.uint32)])


def test_qemu_s_own_complaint_is_passed_on(echo_firmware):
    """The H753's image lies where this machine has no memory."""
    target = Target.bare(load_core("cortex-m55"))
    with (
        pytest.raises(ToolError, match=r"QEMU stopped: .*Lockup"),
        connect(target, echo_firmware, emulate=True),
    ):
        pass


def test_a_core_does_not_run_another_s_instructions(echo_files, tmp_path):
    files = echo_files()
    double = "static volatile double wide; wide *= 3; misbehave(&"
    files["model_network.c"] = files["model_network.c"].replace("misbehave(&", double)
    m4, m7 = (Target.bare(load_core(name)) for name in ("cortex-m4f", "cortex-m7"))
    firmware = build_firmware(m7, files, tmp_path)
    with (
        connect(m4, firmware, emulate=True) as link,
        pytest.raises(ToolError, match="hard fault in model_net"),
    ):
        link.process(*np.zeros((2, 128), np.int16))


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"core": "cortex-m3"}, "did you mean cortex-m33"),
        ({"core": "cortex-m7", "board": "nucleo-h753zi"}, "leave out --board"),
        ({"core": "cortex-m7", "port": "/dev/ttyACM0"}, "leave out --board"),
        ({"clock_hz": 10**8}, "--clock goes with --core"),
    ],
)
def test_choices_that_make_no_sense(choice, message):
    with pytest.raises(InputError, match=message):
        Site.choose(**choice)


def test_another_chip_is_not_emulated_as_an_h753(board, echo_firmware, tmp_path, monkeypatch):
    folder = shutil.copytree(board.folder, tmp_path / "other")
    settings = (folder / "board.toml").read_text()
    (folder / "board.toml").write_text(settings.replace("STM32H753ZI", "STM32F767ZI"))
    monkeypatch.setattr(boards, "BOARDS", tmp_path)
    other = Site.choose("other").target
    with pytest.raises(InputError, match=r"no emulated STM32F767ZI.*--core cortex-m7"):
        Site.choose("other", emulate=True)
    with pytest.raises(InputError, match="no emulated"), connect(other, echo_firmware, emulate=True):
        pass
    with pytest.raises(InputError, match="not the cortex-m33"):
        EmulatedBoard(echo_firmware.elf, target=replace(board, core=load_core("cortex-m33")))


def test_a_version_1_board_file_opens(board, tmp_path, monkeypatch):
    shutil.copytree(BOARDS / board.name, tmp_path / board.name)
    settings = f"""
        version = 1
        chip = "STM32H753ZI"
        clock_hz = 480_000_000
        compiler_flags = ["-mcpu=cortex-m7", "-mthumb", "-mfpu=fpv5-sp-d16", "-mfloat-abi=hard"]
        flash_bytes = 0x200000
        ram_bytes = 0x100000
        stack_bytes = 2048
        baud = 1_000_000
        pyocd_target = "stm32h743xx"
        probe_vendor_id = 0x0483
        probe_product_ids = {board.probe_product_ids}
        revisions = {{ Y = 0x1003, V = 0x2003 }}
        [memories]
        flash = {{ start = 0x08000000, size = 0x200000 }}
        itcm = {{ start = 0x00000000, size = 0x10000 }}
        dtcm = {{ start = 0x20000000, size = 0x20000 }}
        axi_sram = {{ start = 0x24000000, size = 0x80000 }}
    """
    (tmp_path / board.name / "board.toml").write_text(settings)
    monkeypatch.setattr(boards, "BOARDS", tmp_path)
    opened = boards.load_board()
    assert "-mfpu=fpv5-sp-d16" in opened.core.compiler_flags
    assert replace(opened, core=board.core) == replace(board, pins={})
