"""Objaverse, Objaverse-XL and URLs, from a local server with their layouts."""

import gzip
import hashlib
import json
import shutil
import struct
import zipfile
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from support.listed_assets import CASES
from support.pipeline_tools import (
    QUICK,
    assert_same_manifest,
    edit_glb,
    glb_as_gltf,
    rows_by_name,
    verdicts,
)

import glowkit
from benchmarks.harness.file_server import serving

OBJAVERSE = "datasets/allenai/objaverse/resolve/main"
XL = "datasets/allenai/objaverse-xl/resolve/main"
GLOWING, DARK, TINY, UNFREE = (digit * 32 for digit in "abcd")
TOKEN = "hf_do_not_store_this"


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps(value).encode()))


def fill_objaverse(root, files, licenses):
    paths, records = {}, {}
    for index, (uid, file) in enumerate(files.items()):
        folder = f"000-{index % 2:03}"
        paths[uid] = f"glbs/{folder}/{uid}.glb"
        (root / OBJAVERSE / paths[uid]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, root / OBJAVERSE / paths[uid])
        records.setdefault(folder, {})[uid] = {
            "name": f"Title {uid[0]}",
            "license": licenses.get(uid, "by"),
            "viewerUrl": f"https://sketchfab.com/3d-models/{uid}",
            "user": {"username": "maker", "displayName": "A Maker"},
            "tags": [{"name": "neon", "slug": "neon"}],
            "categories": [{"name": "electronics"}],
        }
    write_json(root / OBJAVERSE / "object-paths.json.gz", paths)
    for folder, shard in records.items():
        write_json(root / OBJAVERSE / f"metadata/{folder}.json.gz", shard)


@pytest.fixture
def hub(samples, tmp_path, monkeypatch):
    root = tmp_path / "hub"
    files = dict(zip((GLOWING, DARK, TINY, UNFREE), (0, 6, 4, 1), strict=True))
    fill_objaverse(root, {uid: samples[n].path for uid, n in files.items()}, {UNFREE: "by-nc"})
    with serving(root) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        yield server


@pytest.fixture
def curate(tmp_path):
    download = {
        "objaverse_folder": tmp_path / "cache",
        "cache_folder": tmp_path / "downloads",
        "backoff_s": 0.01,
        "retries": 2,
    }

    def run(sources, out="out", until="emission", limit=None, **settings):
        settings = QUICK | {"download": download} | settings
        return glowkit.curate(sources, tmp_path / out, settings, until=until, limit=limit)

    return run


def requests_for(hub, name):
    return [request for request in hub.requests if name in request.path]


def assert_nowhere_in(folder, secret):
    for path in Path(folder).rglob("*.*"):
        is_table = path.suffix == ".parquet"
        text = pd.read_parquet(path).to_csv() if is_table else path.read_text(errors="replace")
        assert secret not in text, path


def test_objaverse_with_its_metadata(hub, curate, tmp_path):
    dataset = curate("objaverse", until=None)
    # Objaverse 1.0 is spared the vertex count.
    assert set(dataset) == {GLOWING, TINY, UNFREE}
    record = dataset[GLOWING].record
    assert (record["license"], record["author"], record["title"]) == ("by", "A Maker", "Title a")
    assert (record["tags"], record["categories"]) == (["neon"], ["electronics"])
    assert record["source_uri"].startswith("https://huggingface.co/")

    (only,) = requests_for(hub, DARK)
    assert "Range" in only.headers and only.sent_bytes <= 16_384
    assert rows_by_name(dataset)[f"{DARK}.glb"]["sha256"] is None
    assert len(requests_for(hub, GLOWING)) == 2  # Its header, and one download for every stage.
    assert {request.headers["Authorization"] for request in hub.requests} == {f"Bearer {TOKEN}"}
    assert_nowhere_in(dataset.folder, TOKEN)
    assert not list((tmp_path / "downloads").glob("*/*"))

    hub.requests.clear()
    curate("objaverse", until=None)
    assert not hub.requests


def test_shared_assets_get_the_same_triage_over_http(shared, hub, curate):
    files = {sha256(path)[:32]: path for path in sorted(shared.glob("assets/*/*.glb"))}
    fill_objaverse(hub.root, files, {})
    # It is checked last, so every header is judged, but only small assets go on to Blender.
    limits = {"triangles": 5000}
    remote = curate("objaverse", limits=limits).manifest.set_index("asset_id")
    spared = {"min_vertices": 0, "min_entropy": 0}
    local = curate(files.values(), "local", coarse=spared, limits=limits)
    local = local.manifest.set_index("source_uri")
    assert (remote["status"] == "pending").sum() >= 3
    for column in ("status", "reason", "detail", "sha256"):
        expected = local.loc[[str(path) for path in files.values()], column].fillna("")
        assert list(remote.loc[list(files), column].fillna("")) == list(expected)
    unread = remote[remote["sha256"].isna()]
    sent = sum(request.sent_bytes for uid in unread.index for request in requests_for(hub, uid))
    assert len(unread) > 20 and sent < 0.05 * unread["file_bytes"].sum()


def test_the_objaverse_packages_cache_is_used_and_mended(hub, curate, tmp_path):
    cache = Path(shutil.copytree(hub.root / OBJAVERSE, tmp_path / "cache/hf-objaverse-v1"))
    index = cache / "object-paths.json.gz"
    index.write_bytes(index.read_bytes()[:40])
    assert Counter(verdicts(curate("objaverse")).values()) == {"pending": 3, "no_emission": 1}
    assert [request.path for request in hub.requests] == [f"/{OBJAVERSE}/object-paths.json.gz"]


def test_licences_filter_before_the_sample(hub, curate, samples):
    dataset = curate("objaverse", licenses="CC-BY-NC-4.0", limit=1)
    assert list(dataset.manifest["asset_id"]) == [UNFREE]
    assert not requests_for(hub, GLOWING)
    # Where no index tells, the file does.
    assert len(curate(samples[6].path, "free", licenses="by,cc0").manifest) == 1
    assert len(curate(samples[6].path, "unfree", licenses="by").manifest) == 0


def test_a_list_of_uids(hub, curate, tmp_path):
    (tmp_path / "uids.txt").write_text(f"{DARK.upper()}\n{'e' * 32}\n{DARK}\n")
    dataset = curate(tmp_path / "uids.txt")
    assert verdicts(dataset) == {f"{DARK}.glb": "no_emission", "e" * 32: "download_failed"}
    assert rows_by_name(dataset)[f"{DARK}.glb"]["title"] == "Title b"


def test_objaverse_xl(hub, curate, samples):
    repository = hub.root / "org/repo/raw/c0ffee"
    linked = glb_as_gltf(samples[2].path, repository / "my models/linked.gltf", "../data/a b.bin")
    escaping = glb_as_gltf(samples[3].path, repository / "escaping.gltf", "../secret.bin")
    shutil.copy(samples[3].path, repository / "changed.glb")
    museum = Path(shutil.copy(samples[5].path, hub.root / "museum.glb"))
    blob = f"{hub.url}/org/repo/blob/c0ffee"
    sites = {
        "sketchfab": {f"https://sketchfab.com/3d-models/{GLOWING}": sha256(samples[0].path)},
        "github": {
            f"{blob}/my models/linked.gltf": sha256(linked),
            f"{blob}/escaping.gltf": sha256(escaping),
            f"{blob}/changed.glb": "0" * 64,
            f"{blob}/deleted.fbx": "0" * 64,
            f"{blob}/cache.abc": "0" * 64,
        },
        "smithsonian": {f"{hub.url}/museum.glb": sha256(museum)},
        "thingiverse": {f"{hub.url}/thing:1/files?fileId=2": "0" * 64},
    }
    for site, files in sites.items():
        index = pd.DataFrame({"fileIdentifier": files.keys(), "sha256": files.values()})
        types = index["fileIdentifier"].str.extract(r"\.(\w+)$")[0]
        index["fileType"] = types.fillna("glb" if site == "sketchfab" else "stl")
        (hub.root / XL / site).mkdir(parents=True)
        index.assign(source=site, license="MIT License", metadata="{}").to_parquet(
            hub.root / XL / site / f"{site}.parquet"
        )

    dataset = curate(["objaverse-xl", "objaverse"])
    assert verdicts(dataset) == {
        **{f"{uid}.glb": "pending" for uid in (GLOWING, TINY, UNFREE)},
        f"{DARK}.glb": "no_emission",
        "linked.gltf": "pending",
        "escaping.gltf": "unreadable",
        "changed.glb": "download_failed",
        "deleted.fbx": "download_failed",
        "cache.abc": "unsupported_format",
        "museum.glb": "pending",
        "files?fileId=2": "no_materials",
    }
    assert len(dataset.manifest) == 11
    assert rows_by_name(dataset)["linked.gltf"]["license"] == "MIT License"
    assert not requests_for(hub, "/raw/secret.bin") and not requests_for(hub, "thing:1")
    assert verdicts(curate("objaverse-xl:smithsonian", "one")) == {"museum.glb": "pending"}
    # Rows that a later run does not name are judged again, from what is on record.
    assert verdicts(curate("objaverse-xl:smithsonian")) == verdicts(dataset)


def test_side_files_that_only_an_import_reveals_are_fetched(curate):
    with serving(CASES) as server:
        dataset = curate(f"{server.url}/obj-windows/obj-windows.obj")
        assert verdicts(dataset) == {"obj-windows.obj": "pending"}
        assert len(requests_for(server, "/obj-windows/maps/")) == 4
        assert requests_for(server, ".obj")[0].sent_bytes == 1  # Triage wants only its size.


def test_a_side_file_on_another_host_is_not_read(hub, curate, samples, tmp_path):
    with serving(tmp_path / "elsewhere") as other:
        asset = glb_as_gltf(samples[0].path, tmp_path / "elsewhere/a.gltf", "a.bin")
        text = asset.read_text().replace('"a.bin"', f'"{other.url}/a.bin"')
        (hub.root / "remote.gltf").write_text(text)
        (tmp_path / "local").mkdir()
        (tmp_path / "local/local.gltf").write_text(text + " ")
        dataset = curate([f"{hub.url}/remote.gltf", tmp_path / "local"])
        assert set(verdicts(dataset).values()) == {"unreadable"} and not other.requests


def test_a_faulty_server_changes_nothing_in_the_end(hub, curate):
    expected = curate("objaverse", "expected")
    faults = [(429, {"Retry-After": "1"}), (500, {}), "cut off", "page", "cut off"]
    hub.requests.clear()

    def fault(request):
        count = len(requests_for(hub, request.path))
        return faults[count - 1] if count <= len(faults) else None

    hub.fault = fault
    assert set(verdicts(curate("objaverse")).values()) == {"download_failed"}
    first, second, _ = requests_for(hub, GLOWING)
    assert second.time - first.time >= 1
    assert set(verdicts(curate("objaverse")).values()) == {"download_failed"}
    assert_same_manifest(curate("objaverse"), expected)
    assert expected.manifest["sha256"].count() == 3


def test_slow_odd_and_oversized_answers(hub, curate, samples, tmp_path):
    for name in ("silent", "rangeless", "cut"):
        shutil.copy(samples[0].path if name == "cut" else samples[6].path, hub.root / f"{name}.glb")
    edit_glb(samples[6].path, hub.root / "wordy.glb", lambda d: d.update(extras="x" * 100_000))
    (hub.root / "empty.glb").touch()
    with (hub.root / "vast.glb").open("wb") as file:
        file.write(struct.pack("<4sII", b"glTF", 2, 3 * 2**30))
        file.truncate(3 * 2**30)

    def fault(request):
        if "cut" in request.path and len(requests_for(hub, "cut")) == 2:
            return "cut off"  # The download, after the header.
        return {"/silent.glb": "hang", "/rangeless.glb": "ignore range"}.get(request.path)

    hub.fault = fault
    # Apart, so that a busy machine cannot make any other answer late.
    download = {"retries": 1, "backoff_s": 0.01, "cache_folder": tmp_path}
    dataset = curate(f"{hub.url}/silent.glb", "silent", download=download | {"timeout_s": 0.2})
    assert verdicts(dataset) == {"silent.glb": "download_failed"}

    names = ("rangeless", "cut", "wordy", "empty", "vast")
    dataset = curate([f"{hub.url}/{name}.glb" for name in names], download=download)
    assert verdicts(dataset) == {
        "rangeless.glb": "no_emission",
        "cut.glb": "pending",
        "wordy.glb": "no_emission",
        "empty.glb": "unreadable",
        "vast.glb": "too_large",
    }
    assert all("Range" in request.headers for request in requests_for(hub, "vast"))


def test_keys_in_urls_and_the_hub_token_go_nowhere_else(hub, curate, samples, tmp_path, capfd):
    glb_as_gltf(samples[0].path, tmp_path / "private/a.gltf", "a.bin")
    with serving(tmp_path / "private") as private:
        private.fault = lambda request: None if "Authorization" in request.headers else (401, {})
        with_password = private.url.replace("//", "//me:s3cret@")
        dataset = curate([f"{with_password}/a.gltf", f"{private.url}/b.glb?signature=s3cret"])
        assert sorted(verdicts(dataset).values()) == ["download_failed", "pending"]
        assert TOKEN not in str([request.headers for request in private.requests])
    assert_nowhere_in(dataset.folder, "s3cret")
    assert "s3cret" not in "".join(capfd.readouterr())


def test_an_fsspec_url(curate, samples, tmp_path):
    asset = glb_as_gltf(samples[0].path, tmp_path / "loose/a.gltf", "a.bin")
    with zipfile.ZipFile(tmp_path / "assets.zip", "w") as archive:
        for path in (asset, asset.with_suffix(".bin"), samples[6].path):
            archive.write(path, f"models/{path.name}")
    dataset = curate(f"zip://models::{tmp_path}/assets.zip")
    assert list(dataset.manifest["status"]) == ["rejected", "pending"]


def test_a_refused_side_file_is_tried_again(hub, curate, samples):
    glb_as_gltf(samples[0].path, hub.root / "a.gltf", "a.bin")
    hub.fault = lambda request: (403, {}) if request.path == "/a.bin" else None
    assert verdicts(curate(f"{hub.url}/a.gltf")) == {"a.gltf": "download_failed"}
    hub.fault = lambda request: None
    assert verdicts(curate(f"{hub.url}/a.gltf")) == {"a.gltf": "pending"}
