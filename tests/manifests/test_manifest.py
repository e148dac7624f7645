import pickle

import pyarrow as pa
import pytest

from glowkit import GlowkitError
from glowkit.manifests import manifest
from glowkit.manifests.manifest import AcceptedRows, manifest_batches, read_manifest, write_manifest
from glowkit.manifests.schemas import MANIFEST_SCHEMA


def rows(accepted):
    return [
        {"asset_id": f"id{n}", "status": "accepted" if n in accepted else "rejected"}
        | {"vertex_count": n}
        for n in range(11)
    ]


@pytest.fixture(params=["local", "url"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "ROWS_PER_GROUP", 3)
    return str(tmp_path) if request.param == "local" else f"memory://{tmp_path}"


def test_rows_are_found_in_any_group_even_after_a_rerun(folder):
    numbers = [1, 2, 8, 10]
    write_manifest(folder, rows(numbers), {"shard": ["hash"]})
    accepted = AcceptedRows(folder)
    write_manifest(folder, rows([0]), {})

    for each in (pickle.loads(pickle.dumps(accepted)), accepted):
        assert each.shards == {"shard": ["hash"]}
        assert [each.record(id_)["vertex_count"] for id_ in each.places] == numbers
        assert each.table()["vertex_count"].to_pylist() == numbers
        assert each.record("id8")["vertex_count"] == 8


@pytest.mark.parametrize("written", [[], rows([])])
def test_nothing_accepted(folder, written):
    write_manifest(folder, written, {})
    accepted = AcceptedRows(folder)
    assert not accepted.places
    assert accepted.table()["asset_id"].to_pylist() == []
    assert read_manifest(folder).schema == MANIFEST_SCHEMA


def test_extra_columns_follow_the_standard_ones_in_every_reader(folder):
    written = [row | {"height": row["vertex_count"] / 2} for row in rows([1, 8])]
    write_manifest(folder, written, {}, {"height": pa.float64()})
    accepted = AcceptedRows(folder)
    for table in (read_manifest(folder), accepted.table(), *manifest_batches(folder)):
        assert table.schema.names == [*MANIFEST_SCHEMA.names, "height"]
    assert accepted.record("id8")["height"] == 4
    first = next(manifest_batches(folder, ["width", "height"])).to_pydict()
    assert first == {"width": [None] * 3, "height": [0, 0.5, 1]}
    assert next(manifest_batches(folder, ["width"])).to_pydict() == {"width": [None] * 3}


def test_an_extra_column_cannot_replace_a_standard_one(folder):
    with pytest.raises(GlowkitError, match="already has a column named status"):
        write_manifest(folder, [], {}, {"status": pa.int64()})
