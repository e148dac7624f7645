"""Files that other libraries write through `files.staged`."""

import pytest

from glowkit.manifests import files


@pytest.mark.parametrize("inside", ["", "unet/weights"])
def test_a_private_file_gets_the_mode_of_any_new_one(tmp_path, inside):
    with files.staged(tmp_path / "result") as partial:
        (partial / inside).parent.mkdir(parents=True, exist_ok=True)
        (partial / inside).touch(0o600)
    (tmp_path / "plain").touch()
    assert (tmp_path / "result" / inside).stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert {path.name for path in tmp_path.iterdir()} == {"plain", "result"}
