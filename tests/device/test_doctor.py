import json
from importlib import metadata

from ossicle.cli.main import main
from ossicle.device import doctor


def findings(capsys, exit_code):
    assert main(["doctor", "--json"]) == exit_code
    return {finding["subject"]: finding for finding in json.loads(capsys.readouterr().out)["findings"]}


def test_missing_compilers_name_their_packages(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "_hardware", lambda *_: [])
    monkeypatch.setenv("PATH", str(tmp_path))
    found = findings(capsys, 1)
    assert "gcc-arm-none-eabi libnewlib-arm-none-eabi" in found["cross compiler"]["fix"]
    assert "install gcc" in found["host compiler"]["fix"]


def test_only_base_packages_are_required(capsys, monkeypatch):
    monkeypatch.setattr(doctor, "_hardware", lambda *_: [])
    requirements = ["numpy>=1", "not-installed>=2; extra == 'train'"]
    monkeypatch.setattr(metadata, "requires", lambda _: requirements)
    assert findings(capsys, 0)["the train extra"]["fix"] == "pip install 'not-installed>=2'"
    requirements[0] = "numpy<1"
    assert findings(capsys, 1)["Python packages"]["fix"] == "pip install 'numpy<1'"


def test_a_cache_that_cannot_be_written(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "_hardware", lambda *_: [])
    (tmp_path / "file").touch()
    monkeypatch.setenv("OSSICLE_CACHE", str(tmp_path / "file"))
    assert "OSSICLE_CACHE" in findings(capsys, 1)["cache"]["fix"]
