"""Files that other libraries write through `files.staged`."""

import pytest

from glowkit import GlowkitError
from glowkit.core import files
from glowkit.core.files import new_folder


@pytest.mark.parametrize("inside", ["", "unet/weights"])
def test_a_private_file_gets_the_mode_of_any_new_one(tmp_path, inside):
    with files.staged(tmp_path / "result") as partial:
        (partial / inside).parent.mkdir(parents=True, exist_ok=True)
        (partial / inside).touch(0o600)
    (tmp_path / "plain").touch()
    assert (tmp_path / "result" / inside).stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert {path.name for path in tmp_path.iterdir()} == {"plain", "result"}


def test_an_export_leaves_what_was_put_in_its_folder_meanwhile(tmp_path):
    with pytest.raises(GlowkitError, match="not an empty"), new_folder(tmp_path / "out") as partial:
        partial.mkdir()
        files.write_bytes(str(tmp_path / "out/mine.txt"), b"mine")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine.txt", "out"]
