import shutil
import wave

import numpy as np
import pytest
import soundfile

from ossicle.audio.files import read_audio, write_audio
from ossicle.support.seals import is_sealed, seal

SAMPLES = np.random.default_rng(0).integers(-9000, 9000, 601_001).astype(np.int16)


@pytest.fixture(params=["a.wav", "a.flac", "a.npz"])
def sealed(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".npz":
        np.savez(path, samples=SAMPLES)
    else:
        write_audio(path, SAMPLES, 16000)
    assert not is_sealed(path)
    seal(path)
    return path


def test_readers_pass_over_a_seal(sealed):
    if sealed.suffix == ".npz":
        np.testing.assert_array_equal(np.load(sealed)["samples"], SAMPLES)
        return
    np.testing.assert_array_equal(soundfile.read(sealed, dtype="int16")[0], SAMPLES)
    np.testing.assert_array_equal(read_audio(sealed, 16000) * 32768, SAMPLES)
    if sealed.suffix == ".wav":
        with wave.open(str(sealed)) as file:
            assert file.readframes(10**7) == SAMPLES.tobytes()


def test_a_copy_is_sealed_until_any_byte_changes(sealed, tmp_path):
    copy, content = shutil.copyfile(sealed, tmp_path / "copy"), sealed.read_bytes()
    assert is_sealed(copy)
    for place in (0, 5, 60, 100, len(content) // 2, len(content) - 50, len(content) - 1):
        copy.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        assert not is_sealed(copy)
    copy.write_bytes(content + b"\0")
    assert not is_sealed(copy)
