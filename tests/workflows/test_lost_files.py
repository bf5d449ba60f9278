"""No command replaces or deletes what it did not write, and no failed run leaves a pass behind."""

import json
import shutil
from pathlib import Path

import pytest
from tflite_builder import Builder

from ossicle.audio.recording import DEMO_BODY, DEMO_MIC
from ossicle.support import paths

DEPLOY = ["deploy", "launet-v2", "--no-tflite"]
EXPORT = ["export", "launet-v2", "--no-tflite"]
ENHANCE = ["enhance", "launet-v2", "--body", DEMO_BODY, "--mic", DEMO_MIC, "-o", "out.wav"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def tiny_model(path, width=4):
    model = Builder()
    Path(path).parent.mkdir(exist_ok=True)
    return model.save(Path(path), model.dense(model.input([1, 8]), width))


def test_deploy_names_the_users_files_that_are_in_its_way(ossicle):
    Path("out/library").mkdir(parents=True)
    for name in ("model.onnx", "library/Makefile"):
        Path("out", name).write_text("mine")
    code, _, error = ossicle(*DEPLOY, "--out", "out")
    assert code == 2
    assert "library/Makefile, model.onnx" in error
    assert list(contents("out").values()) == [b"mine"] * 2


def test_an_export_leaves_a_deploy_whole(ossicle):
    assert ossicle(*DEPLOY, "--out", "out")[0] == 0
    before = contents("out")
    assert ossicle(*EXPORT, "--out", "out")[0] == 0
    assert ossicle(*EXPORT, "--prefix", "other", "--out", "out")[0] == 2
    assert contents("out") == before
    assert ossicle("budget", "out/report.json")[0] == 0


def test_another_prefix_keeps_edited_files(ossicle):
    export = ["export", tiny_model("tiny.tflite"), "--out", "out"]
    assert ossicle(*export)[0] == 0
    Path("out/library/model_network.c").write_text("edited")
    code, _, error = ossicle(*export, "--prefix", "other")
    assert (code, Path("out/library/model_network.c").read_text()) == (2, "edited")
    assert "library/model_network.c" in error


def test_models_with_like_names_get_folders_of_their_own(ossicle):
    runs = ["runs/lr0.001", "runs/lr0.002", "other/lr0.001"]
    for run in runs:
        shutil.copytree(paths.MODELS / "launet-v2", run)
    models = [*runs, tiny_model("a/net.tflite"), tiny_model("b/net.tflite", 5)]

    def folders():
        outputs = (ossicle("export", model, "--no-tflite", "--json")[1] for model in models)
        return [json.loads(output)["artifacts"]["library"] for output in outputs]

    first = folders()
    assert len(set(first)) == len(models)
    assert folders() == first


def test_enhance_replaces_only_its_own_unedited_output(ossicle):
    shutil.copyfile(DEMO_BODY, "out.wav")
    assert ossicle(*ENHANCE)[0] == 2
    assert Path("out.wav").read_bytes() == DEMO_BODY.read_bytes()
    Path("out.wav").write_bytes(b"")
    assert ossicle(*ENHANCE[:-1], "made elsewhere.wav")[0] == 0
    Path("made elsewhere.wav").rename("out.wav")
    assert ossicle(*ENHANCE, "--engine", "float")[0] == ossicle(*ENHANCE)[0] == 0
    Path("out.wav").write_bytes(edited := Path("out.wav").read_bytes()[:-2])
    assert (ossicle(*ENHANCE)[0], Path("out.wav").read_bytes()) == (2, edited)


@pytest.mark.parametrize(
    "command",
    [
        ["budget", "report.json", "--junit"],
        ["budget", "report.json", "--markdown"],
        ["compare", "report.json", "report.json", "--markdown"],
    ],
)
def test_verdicts_replace_only_earlier_verdicts(ossicle, report, saved, command):
    saved(report)
    assert ossicle(*command, "verdict")[0] == 0
    sealed = Path("verdict").read_text()
    unsealed = sealed.rpartition("\n<!--")[0]  # As version 0.1 wrote it.
    for text, code in [
        (sealed, 0),
        (sealed.replace("\n", "\r\n"), 0),
        (unsealed, 0),
        (sealed.replace("flash", "Flash"), 2),
        (sealed + "A remark.\n", 2),
        (unsealed + "A remark.\n", 2),
        ("# My notes\n", 2),
    ]:
        Path("verdict").write_bytes(text.encode())
        assert ossicle(*command, "verdict")[0] == code
        assert Path("verdict").read_bytes() == (text if code else sealed).encode()


def test_evaluate_refuses_a_users_markdown_before_it_works(ossicle):
    Path("notes.md").write_text("mine")
    code, _, error = ossicle("evaluate", "duet", "--data", "absent", "--markdown", "notes.md")
    assert (code, Path("notes.md").read_text()) == (2, "mine")
    assert "notes.md" in error


def test_a_jobs_summary_is_added_to(ossicle, report, saved, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    Path("summary").write_text("Mine.\n")
    assert ossicle("budget", saved(report), "--markdown", "summary")[0] == 0
    assert Path("summary").read_text().startswith("Mine.\n### Budgets")


@pytest.mark.parametrize("out", [[], ["--out", "build/launet-v2"]])
@pytest.mark.parametrize(
    "fault", [["--flash", "4M"], ["--flesh", "4MB"], ["--body", "absent.wav"], ["--board", "nucleo-h753zi"]]
)
def test_no_gate_passes_what_a_failed_deploy_left(ossicle, out, fault, monkeypatch):
    monkeypatch.setattr("ossicle.device.probe.attached_probes", list)
    assert ossicle(*DEPLOY, *out)[0] == 0
    report, elf = "build/launet-v2/report.json", "build/launet-v2/firmware.elf"
    shutil.copyfile(report, "baseline.json")
    assert ossicle(*DEPLOY, *out, *fault)[0] in (2, 3)
    for gate in (["budget", report], ["budget", elf], ["compare", "baseline.json", report]):
        code, _, error = ossicle(*gate)
        assert (code, "out of date" in error) == (2, True)
    assert ossicle("compare", report, "baseline.json")[0] == 0


def test_a_recipe_that_broke_puts_its_report_out_of_date_until_it_is_mended(ossicle):
    recipe = Path("mine.toml")
    recipe.write_text(
        text := 'version = 1\nname = "mine"\nweights = "launet-v2"\n[model]\nfamily = "launet"\n'
    )
    for content, code in [(text, 0), (text + "[", 2), (text, 0)]:
        recipe.write_text(content)
        assert ossicle("deploy", recipe, "--no-tflite")[0] == code
        assert ossicle("budget", "build/mine/report.json")[0] == code
