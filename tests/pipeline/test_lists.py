"""Reading lists of uids, paths and URLs."""

import json

import pandas as pd
import pytest

from glowkit import GlowkitError
from glowkit.pipeline.sources.lists import read_list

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
