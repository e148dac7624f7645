import pickle

import pytest

from glowkit.manifests import manifest
from glowkit.manifests.manifest import AcceptedRows, write_manifest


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
