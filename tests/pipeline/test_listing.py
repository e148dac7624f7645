"""Lists, licences and the download cache, with no run."""

import pytest

from glowkit.core.limits import Limits
from glowkit.pipeline.settings import DownloadSettings
from glowkit.pipeline.sources.catalogue import Catalogue
from glowkit.pipeline.sources.fetcher import DownloadCache
from glowkit.pipeline.sources.licenses import license_key
from glowkit.pipeline.sources.objaverse import uid_in
from glowkit.pipeline.sources.transfer import Transfer

UID = "0123456789abcdef0123456789abcdef"


def test_a_listed_name_may_start_with_a_tilde(tmp_path):
    (tmp_path / "~lamp.glb").touch()
    (tmp_path / "a.txt").write_text("~lamp.glb\n")
    catalogue = Catalogue(Transfer(DownloadSettings(), Limits(), "http://127.0.0.1"))
    [source] = catalogue.expand(tmp_path / "a.txt")
    assert source.uri == str(tmp_path / "~lamp.glb")


def test_listed_paths_start_at_the_list_and_forgive_windows(tmp_path):
    (tmp_path / "Models").mkdir()
    (tmp_path / "Models/Lamp.glb").touch()
    lines = ["Models/Lamp.glb", "models\\lamp.GLB", (tmp_path / "Models/Lamp.glb").as_uri()]
    (tmp_path / "a.csv").write_text(
        "file,License,tags,url\n"
        + "".join(f"{line},cc0,a; b,http://me:key@127.0.0.1/a\n" for line in lines)
    )
    catalogue = Catalogue(Transfer(DownloadSettings(), Limits(), "http://127.0.0.1"))
    sources = list(catalogue.expand(tmp_path / "a.csv"))
    assert [source.uri for source in sources] == [str(tmp_path / "Models/Lamp.glb")] * 3
    assert sources[0].metadata == {
        "license": "cc0",
        "tags": ["a", "b"],
        "url": "http://127.0.0.1/a",
    }


def test_a_listed_name_may_code_its_accents_as_macos_does(tmp_path):
    (tmp_path / "caf\u00e9.glb").touch()
    (tmp_path / "a.txt").write_text("cafe\u0301.glb\n", encoding="utf-8")
    catalogue = Catalogue(Transfer(DownloadSettings(), Limits(), "http://127.0.0.1"))
    [source] = catalogue.expand(tmp_path / "a.txt")
    assert source.uri == str(tmp_path / "caf\u00e9.glb")


def test_uids_are_told_from_file_names():
    assert uid_in(UID.upper()) == uid_in(f"https://sketchfab.com/3d-models/a-lamp-{UID}") == UID
    assert uid_in(f"{UID}.glb") is uid_in(f"glbs/000-000/{UID}.glb") is None


@pytest.mark.parametrize(
    ("key", "spellings"),
    [
        ("by", ["by", "CC-BY-4.0 (http://creativecommons.org/licenses/by/4.0/)", "CC Attribution"]),
        ("by-nc-sa", ["BY-NC-SA", "Creative Commons - Attribution - Non-Commercial - Share Alike"]),
        ("cc0", ["CC0-1.0", "Creative Commons Zero v1.0 Universal"]),
        ("mit", ["MIT", "MIT License"]),
        ("apache-2.0", ["Apache-2.0", "Apache License 2.0"]),
        ("made-by-me", ["Made by me"]),
    ],
)
def test_licence_spellings(key, spellings):
    assert {license_key(text) for text in spellings} == {key}


def test_the_download_cache_evicts_the_oldest_but_never_one_in_use(tmp_path):
    cache = DownloadCache(DownloadSettings(cache_folder=tmp_path, cache_gb=2500e-9), "run")
    with cache.entry("busy") as busy:
        (busy / "file").write_bytes(bytes(1000))
        for name in "abcd":
            with cache.entry(name) as folder:
                (folder / "file").write_bytes(bytes(1000))
        assert {path.name for path in busy.parent.iterdir()} == {"run-busy", "run-c", "run-d"}
    cache.clear()
    assert not list(busy.parent.iterdir())
