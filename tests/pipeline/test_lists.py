"""Reading lists of uids, paths and URLs."""

import csv
import json
import tracemalloc

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
    "trailing-semicolons.txt": f"{A};\n{B};\n{C};\n",
    "header.TXT": f"UIDs\n{A}\n{B}\n{C}\n",
    "bare.csv": f"{A}\n{B}\n{C}\n",
    "headerless.csv": f"000-001,{A},0.5\n000-002,{B},1.25\n000-003,{C},2\n",
    "commas.csv": f'note,uri\n"x, y",{A}\nz,{B}\n,{C}\n',
    "semicolons.CSV": f"Note;URI;Score\nx;{A};0,5\ny;{B};1,5\n;;\nz;{C};2\n",
    "excel.csv": f"sep=;\nMy assets;;\n;;\n Source URI ;note;\n{A};;\n{B};;\n{C};;\n",
    "joined.csv": f"uid,n\n{A},1\nuid,n\n{B},2\n{C},3\n",
    "titled.txt": f"My assets, from example.com\n\n{A}\n{B}\n{C}\n",
    "titled.csv": f'"My" assets\nAuthor,me@example.com\nuid,user.name\n{A},x\n{B}\n{C},z\n',
    "comments.csv": f"# from a.glb, file\nuid,n\n{A},1\n# old.glb,2\n{B},3\n{C},4\n",
    "spaced.csv": f'n, file\n"1, 2", {A}\n"3\n4", "{B}"\n \n5, {C} \n',
    "array.json": json.dumps(ENTRIES, indent=1, ensure_ascii=False),
    "tabs.tsv": f"n\tpath\n1\t{A}\n2\t{B}\n3\t{C}\n",
}


def read(path, text=None, encoding="utf-8"):
    if text is not None:
        path.write_text(text, encoding)
    return list(read_list(path, path.name))


def entries(*arguments):
    return [listed["entry"] for listed in read(*arguments)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lists_as_people_save_them(tmp_path, encoding, newline):
    for name, text in LISTS.items():
        (tmp_path / name).write_text(text, encoding, newline=newline)
        assert entries(tmp_path / name) == ENTRIES, name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_one_symbol_is_enough_to_tell_the_encoding(tmp_path, encoding):
    for name in ("©.glb", "€5.glb", "½.glb", "É.glb", "ÄÖÜß.glb"):
        assert entries(tmp_path / "a.txt", name, encoding) == [name]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_long_list_is_streamed_and_its_late_accent_is_read(tmp_path, encoding):
    text = f"{UID} # {'-' * 4000}\n" * 3000 + B
    assert entries(tmp_path / "a.txt", text, encoding)[-2:] == [UID, B]
    tracemalloc.start()
    count = sum(1 for _ in read_list(tmp_path / "a.txt", "a.txt"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3001
    assert peak < (tmp_path / "a.txt").stat().st_size / 2


def test_joined_files_may_repeat_the_mark_but_not_change_encoding(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes(f"{A}\n".encode("utf-8-sig") * 2)
    assert entries(path) == [A, A]
    path.write_bytes(f"{B} # {'-' * 2**20}\n".encode() + B.encode("cp1252"))
    with pytest.raises(GlowkitError, match="line 2 is not in utf-8"):
        read(path)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    st.lists(st.text("aé灯 ,;|\t\n\"'#.", max_size=8).map(lambda s: f"x{s}x"), max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_title_survives_a_table(tmp_path_factory, titles, delimiter, quoting):
    path = tmp_path_factory.getbasetemp() / "titles.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerows([("title", "file"), *((title, B) for title in titles)])
    assert read(path) == [{"title": title, "entry": B} for title in titles]


def test_a_filtered_manifest_or_index_is_a_list(tmp_path):
    manifest = pd.DataFrame({"url": [C], "source_uri": ["/models/lamp"], "tags": [["a", "b"]]})
    manifest.to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == [{"entry": "/models/lamp", "url": C, "tags": ["a", "b"]}]
    index = pd.DataFrame(
        {"fileIdentifier": [C], "fileType": "gltf", "metadata": '{"a": 1, "b": 2}'}
    )
    index.to_csv(tmp_path / "a.csv")
    index.to_parquet(tmp_path / "a.parquet")
    expected = [{"entry": C, "filetype": "gltf", "metadata": '{"a": 1, "b": 2}'}]
    assert read(tmp_path / "a.csv") == read(tmp_path / "a.parquet") == expected


def test_parquet_needs_an_entry_in_each_row(tmp_path):
    path = tmp_path / "a.parquet"
    pd.DataFrame({"any name": [*ENTRIES, None]}).to_parquet(path)
    assert entries(path) == ENTRIES
    pd.DataFrame({"n": range(4), "UID": [*ENTRIES, None]}).to_parquet(path)
    with pytest.raises(GlowkitError, match="row 4: '' is no uid"):
        read(path)
    pd.DataFrame({"n": range(3), "model": ENTRIES}).to_parquet(path)
    with pytest.raises(GlowkitError, match="needs a header"):
        read(path)


def test_a_line_of_text_is_one_name(tmp_path):
    names = ["lamp, red.glb", "http://127.0.0.1/w_1,h_2/a.glb", "cache.abc", "v1.old, new.glb"]
    for name in names:
        assert entries(tmp_path / "a.txt", f"{name}\n{name}\n") == [name, name]


def test_licence_is_read_in_either_spelling(tmp_path):
    listed = read(tmp_path / "a.csv", "file,licence,author\na.glb,by,Ann\n")
    assert listed == [{"entry": "a.glb", "license": "by", "author": "Ann"}]


def test_a_blank_uid_gives_way_to_the_file(tmp_path):
    assert read(tmp_path / "a.csv", f"uid,file,license\n{UID},a.glb,by\n,b.glb,cc0\n") == [
        {"entry": UID, "file": "a.glb", "license": "by"},
        {"entry": "b.glb", "license": "cc0"},
    ]


def test_a_title_may_start_with_a_hash(tmp_path):
    listed = read(tmp_path / "a.csv", "title,file\n#1 Lamp,a.glb\n")
    assert listed == [{"entry": "a.glb", "title": "#1 Lamp"}]


HEADER = "file,title,license\n"
REFUSALS = [
    ("a.csv", f'{HEADER}a.glb,"Old lamp,by\nb.glb,Sign,cc0\n', "line 2 has an unclosed"),
    ("a.csv", f'{HEADER}a.glb,"Old lamp,by\nb.glb,"Sign",cc0\n', "line 2 has an unclosed"),
    ("a.csv", "model,license,author\na.glb,by,www.example.com\n", "line 2 needs a header"),
    ("a.csv", "model,license,author\na.glb,by,Ann\n", "line 2 needs a header"),
    ("a.csv", "a.glb,by,www.example.com\n", "line 1 needs a header"),
    ("a.csv", f"{HEADER}a.glb,Lamp, old,by-nc\n", "line 2 has too many cells"),
    ("a.csv", f'{HEADER}a.glb,"Two\nlines",by\nb.glb,Lamp, old,\n', "line 4 has too many cells"),
    ("a.csv", f"{HEADER},Lamp,by\n", "line 2: '' is no uid"),
    ("a.csv", f"{HEADER}a.glb,Lamp,by\nTotal,,1\n", "line 3: 'Total' is no uid"),
    ("a.csv", f"{HEADER}#old.glb,Lamp,by\n", "line 2: '#old.glb' is no uid"),
    ("a.csv", "title,file\n# 1 Lamp,a.glb\n", "line 2 may be a comment or a row"),
    ("a.csv", f"{UID}\n1.23457E+31\n", "line 2: '1.23457E+31' is no uid"),
    ("a.csv", f"1.23457E+31\n{UID}\n", "line 1: '1.23457E+31' is no uid"),
    ("a.txt", f"{UID[1:]}\n{UID}\n", f"line 1: '{UID[1:]}' is no uid"),
    ("a.txt", f"{A};{B};{C}\n", "line 1 holds more than one"),
    ("a.txt", "a.glb\n\x1b[1mb.glb\n", "line 2: '\\x1b[1mb.glb' is no uid"),
    ("a.txt", "no entry\n" * 2000, "line 1001: 'no entry' is no uid"),
    ("a.json", '["a.glb",\n]', "is not valid JSON: Expecting value: line 2"),
    ("a.json", '["a.glb", 7]', "item 2: '7' is no uid"),
    ("a.json", '{"a.glb": 1}', "must hold a JSON array"),
]


@pytest.mark.parametrize(("name", "text", "cause"), REFUSALS, ids=[case[2] for case in REFUSALS])
def test_an_unclear_list_is_refused_with_its_line_and_the_cause(tmp_path, name, text, cause):
    with pytest.raises(GlowkitError, match=name) as refusal:
        read(tmp_path / name, text)
    assert cause in str(refusal.value)
