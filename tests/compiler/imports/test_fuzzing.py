"""A short run of scripts/fuzz_importers.py. FUZZ_COPIES makes it longer."""

import os
import subprocess
import sys
from pathlib import Path

import look_alikes
import pytest
import test_float_tflite as real
import tflite_builder
import tflite_cases
from tflite_builder import Builder

COPIES = int(os.environ.get("FUZZ_COPIES", "2"))


def onnx_models(folder):
    return [look_alikes.exported(case, folder / f"{case.__name__}.onnx")[1] for case in look_alikes.CASES]


def int8_models(folder):
    return [
        (model := Builder()).save(folder / f"{case.__name__}.tflite", *case(model))
        for case in tflite_cases.CASES
    ]


def float_models(folder):
    return [real.saved(case, folder / f"{case.__name__}.tflite")[0] for case in real.CASES]


@pytest.mark.parametrize("models", [onnx_models, int8_models, float_models])
def test_a_mutated_model_is_refused_or_right(models, tmp_path):
    script = Path(tflite_builder.__file__).with_name("fuzz_importers.py")
    run = subprocess.run(
        [sys.executable, script, str(COPIES), *models(tmp_path)], capture_output=True, text=True, check=False
    )
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    assert "'refused'" in run.stdout
    assert "'right'" in run.stdout
