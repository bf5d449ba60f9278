import pytest

from ossicle.support.errors import InputError
from ossicle.support.paths import is_present


def test_a_path_out_of_reach_is_not_called_missing(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    assert is_present(tmp_path / "file")
    assert not any(is_present(tmp_path / name) for name in ("absent", "file/below", "a\0b"))
    for name, cause in (("loop", "symbolic links"), ("a" * 300, "too long")):
        with pytest.raises(InputError, match=cause):
            is_present(tmp_path / name)
