import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.dataset_numbers import dataset_numbers

import glowkit
from glowkit.manifests import migrations
from glowkit.manifests.manifest import SHARDS_KEY, manifest_batches
from glowkit.manifests.schemas import TABLE_SCHEMAS, VERSION_KEY
from glowkit.manifests.writer import Member, RenderStore


def rewrite(folder, table, change, version=1):
    """Changes a table's file, and keeps its row groups."""
    [path] = (folder / table).iterdir()
    file = pq.ParquetFile(pa.BufferReader(path.read_bytes()))
    metadata = {VERSION_KEY: str(version), SHARDS_KEY: file.metadata.metadata.get(SHARDS_KEY, b"")}
    groups = [change(file.read_row_group(group)) for group in range(file.num_row_groups)]
    with pq.ParquetWriter(path, groups[0].schema.with_metadata(metadata)) as writer:
        for rows in groups:
            writer.write_table(rows)


def describe_as(folder, **changes):
    path = folder / "dataset.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def renaming(old, new):
    return lambda rows: rows.rename_columns({old: new})


def publish_all_but_one(folder):
    """This copies the other renders into a new shard."""
    rows = [row for batch in manifest_batches(str(folder)) for row in batch.to_pylist()]
    dropped, *kept = (row for row in rows if row["status"] == "accepted")
    dropped["status"] = "rejected"
    members = [Member(row["asset_id"], row["render_hash"], 1) for row in kept]
    RenderStore(str(folder)).publish(rows, members, lambda jobs: [job() for job in jobs])


@pytest.fixture
def two_formats_old(format_1, monkeypatch):
    """An invented format -1, where three columns have other names, and two steps up from it."""
    names = {"manifest": "status", "views": "albedo", "assets": "faces"}
    for table, name in names.items():
        rewrite(format_1, table, renaming(name, "oldest"), version=-1)
    describe_as(format_1, format_version=-1, settings={"pixels": 32})
    first = migrations.Step(tables=dict.fromkeys(names, renaming("oldest", "older")))
    second = migrations.Step(
        lambda old: old | {"settings": {"render": {"resolution": old["settings"]["pixels"]}}},
        {table: renaming("older", name) for table, name in names.items()},
    )
    monkeypatch.setattr(migrations, "STEPS", {-1: first, 0: second})
    return format_1


def assert_reads_as_stored(folder, pytestconfig):
    stored = pytestconfig.rootpath / "tests/data/format-1/dataset-numbers.json"
    expected = json.loads(
        stored.read_text(), parse_float=lambda text: pytest.approx(float(text), 1e-5)
    )
    assert dataset_numbers(glowkit.open_dataset(folder)) == expected


def test_a_format_1_dataset_gives_the_numbers_of_the_reader_that_wrote_it(format_1, pytestconfig):
    assert_reads_as_stored(format_1, pytestconfig)


def test_steps_run_in_order_on_the_description_and_every_table(two_formats_old, pytestconfig):
    assert glowkit.open_dataset(two_formats_old).settings == {"render": {"resolution": 32}}
    assert_reads_as_stored(two_formats_old, pytestconfig)


def test_old_renders_are_copied_into_new_shards_in_the_current_format(two_formats_old):
    before = dataset_numbers(glowkit.open_dataset(two_formats_old))
    publish_all_but_one(two_formats_old)
    for table, schema in TABLE_SCHEMAS.items():
        [path] = (two_formats_old / table).iterdir()
        assert pq.read_schema(path) == schema and pq.read_schema(path).metadata[VERSION_KEY] == b"1"
    after = dataset_numbers(glowkit.open_dataset(two_formats_old))
    del after["verdicts"]
    assert len(after) == 3 and all(after[key] == before[key] for key in after)


@pytest.mark.parametrize(
    ("version", "message"),
    [
        (2, "format 2, .* up to 1: upgrade glowkit"),
        (0, "unknown"),
        ("1", "unknown"),
        ([], "unknown"),
    ],
)
def test_a_newer_or_unknown_format_is_refused(format_1, version, message):
    describe_as(format_1, format_version=version)
    with pytest.raises(glowkit.GlowkitError, match=message):
        glowkit.open_dataset(format_1)


def test_a_newer_shard_is_refused(format_1):
    rewrite(format_1, "views", lambda rows: rows, version=2)
    asset = next(iter(glowkit.open_dataset(format_1).values()))
    with pytest.raises(glowkit.GlowkitError, match="upgrade glowkit"):
        asset.views["front"]


@pytest.mark.parametrize("is_copied", [False, True])
def test_absent_columns_read_as_null(format_1, is_copied):
    absent = {
        "manifest": ["tags", "valid_strengths", "reference_views"],
        "views": ["normal", "area", "distance"],
        "assets": ["lights", "uv", "transform"],
    }
    for table, names in absent.items():
        rewrite(format_1, table, lambda rows, names=names: rows.drop_columns(names))
    if is_copied:
        publish_all_but_one(format_1)
    dataset = glowkit.open_dataset(format_1)
    assert dataset.records.schema == TABLE_SCHEMAS["manifest"]
    assert dataset.manifest["tags"].isna().all()
    asset = dataset[min(dataset)]
    assert asset.record["tags"] is asset.lights is asset.transform is asset.mesh.uv is None
    assert asset.reference_views == {} and len(asset.mesh.faces)
    view = asset.views["front"]
    assert view.albedo.any() and view.reference("point").any() and view.camera.distance == 1.45
    with pytest.raises(glowkit.GlowkitError, match="no stored normal image"):
        view.normal.any()
    with pytest.raises(glowkit.GlowkitError, match="no stored area image"):
        view.reference("area")


def test_commands_cope_with_absent_columns(format_1, tmp_path):
    rewrite(format_1, "manifest", lambda rows: rows.drop_columns("reference_views"))
    rewrite(format_1, "assets", lambda rows: rows.drop_columns(["lights", "transform"]))
    with pytest.raises(glowkit.GlowkitError, match="no accepted asset that glows"):
        glowkit.write_test_set(format_1, tmp_path / "test-set")
    glowkit.export(format_1, tmp_path / "images", "images")
    path = min(tmp_path.glob("images/*/*/asset.json"))
    described = json.loads(path.read_text())
    assert described["lights"] is described["transform"] is None and described["material_names"]


@pytest.mark.parametrize(
    ("table", "name"), [("manifest", "status"), ("manifest", "render_hash"), ("views", "crop")]
)
def test_an_absent_required_column_is_named(format_1, table, name):
    rewrite(format_1, table, lambda rows: rows.drop_columns(name))
    with pytest.raises(glowkit.GlowkitError, match=f"{table}/ lacks the required column {name}"):
        [asset.views for asset in glowkit.open_dataset(format_1).values()]


def test_a_column_that_was_not_read_is_not_called_absent(format_1):
    view = next(iter(glowkit.open_dataset(format_1).values())).read_views(["mask"])["front"]
    with pytest.raises(glowkit.GlowkitError, match="was read without its position column"):
        view.depth.any()
