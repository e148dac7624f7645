"""Lists, licences and the download cache, with no run."""

import json

import pandas as pd
import pytest

from glowkit import GlowkitError
from glowkit.core.limits import Limits
from glowkit.pipeline.sources.catalogue import Catalogue
from glowkit.pipeline.sources.download_cache import DownloadCache
from glowkit.pipeline.sources.licenses import license_key
from glowkit.pipeline.sources.lists import read_list
from glowkit.pipeline.sources.objaverse import uid_in
from glowkit.pipeline.sources.transfer import DownloadSettings, Transfer

UID = "0123456789abcdef0123456789abcdef"
ENTRIES = [UID, "models/café lamp.glb", "http://127.0.0.1/a.gltf?v=1"]
A, B, C = ENTRIES
LISTS = {
    "plain.txt": f"{A}\n{B}\n{C}\n",
    "no-final-newline.txt": f"{A}\n{B}\n{C}",
    "blank-lines.txt": f"\n\n{A}\n \n\t{B}  \n\n{C}\n\n",
    "comments.txt": f"# mine\n{A}\n# old.glb\n{B}\n{C}\n",
    "late-comment.txt": f"{A} # nice\n{B}\n# files\n{C}\n",
    "fenced.csv": f"```\nuid,n\n{A},1\n{B},2\n{C},3\n```\n",
    "quoted.txt": f'"{A}"\n"{B}"\n"{C}"\n',
    "one-line.txt": f"{A};{B};{C}\n",
    "trailing-semicolons.txt": f"{A};\n{B};\n{C};\n",
    "header.TXT": f"UIDs\n{A}\n{B}\n{C}\n",
    "bare.csv": f"{A}\n{B}\n{C}\n",
    "headerless.csv": f"000-001,{A},0.5\n000-002,{B},1.25\n000-003,{C},2\n",
    "commas.csv": f'note,uri\n"x, y",{A}\nz,{B}\n,{C}\n',
    "semicolons.CSV": f"Note;URI;Score\nx;{A};0,5\ny;{B};1,5\n;;\nz;{C};2\n",
    "excel.csv": f"sep=;\nMy assets;;\n;;\n Source URI ;note;\n{A};;\n{B};;\n{C};;\n",
    "joined.csv": f"uid,n\n{A},1\nuid,n\n{B},2\n{C},3\n",
    "tabs.tsv": f"n\tpath\n1\t{A}\n2\t{B}\n3\t{C}\n",
}


def entries(path):
    return [listed["entry"] for listed in read_list(path, path.name)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lists_as_people_save_them(tmp_path, encoding, newline):
    for name, text in LISTS.items():
        (tmp_path / name).write_text(text, encoding, newline=newline)
        assert entries(tmp_path / name) == ENTRIES, name


def test_parquet_and_json_lists(tmp_path):
    pd.DataFrame({"n": range(4), "UID": [*ENTRIES, None]}).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.json").write_text(json.dumps(ENTRIES), "utf-8-sig")
    assert entries(tmp_path / "a.parquet") == entries(tmp_path / "a.json") == ENTRIES


def test_a_comma_in_a_text_list_is_part_of_the_name(tmp_path):
    (tmp_path / "a.txt").write_text("lamp, red.glb\nhttp://127.0.0.1/w_1,h_2/a.glb\n")
    assert entries(tmp_path / "a.txt") == ["lamp, red.glb", "http://127.0.0.1/w_1,h_2/a.glb"]


def test_a_line_that_is_no_entry_is_named(tmp_path):
    (tmp_path / "a.csv").write_text(f"{UID}\n1.23457E+31\n")
    with pytest.raises(GlowkitError, match=r"a\.csv, line 2: '1\.23457E\+31'"):
        entries(tmp_path / "a.csv")
    (tmp_path / "a.txt").write_text(f"{UID[1:]}\n{UID}\n")
    with pytest.raises(GlowkitError, match="line 1"):
        entries(tmp_path / "a.txt")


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
