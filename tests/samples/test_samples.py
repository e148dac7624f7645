import io
import json
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.sparse.csgraph import connected_components
from scipy.stats import entropy

from glowkit import GlowkitError
from glowkit.samples import baking, shapes, write_samples
from glowkit.samples.assembly import Assembly
from glowkit.samples.generate import BAKED_FLAWS, FLAWED_CRATES, REASONS, plan_sample
from glowkit.samples.kinds import KINDS
from glowkit.samples.palette import Palette

BUILDERS = [builder for builders in KINDS.values() for builder in builders]
SUBSTANCES = {
    *("steel", "aluminium", "brass", "copper", "painted", "wood", "rubber", "plastic", "glass"),
    *("fabric", "leather", "ceramic", "clay", "concrete", "brick"),
}


class Glb:
    def __init__(self, path):
        data = path.read_bytes()
        magic, version, length, json_length = struct.unpack_from("<4sIII", data)
        assert (magic, version, length) == (b"glTF", 2, len(data))
        self.json = json.loads(data[20 : 20 + json_length])
        self.buffer = data[28 + json_length :]
        self.primitives = self.json["meshes"][0]["primitives"]
        self.materials = self.json.get("materials", [])
        self.glowing = [material for material in self.materials if "emissiveFactor" in material]

    def view(self, index):
        view = self.json["bufferViews"][index]
        assert view["byteOffset"] % 4 == 0
        return self.buffer[view["byteOffset"] : view["byteOffset"] + view["byteLength"]]

    def array(self, index):
        accessor = self.json["accessors"][index]
        dtype = {5123: "<u2", 5125: "<u4", 5126: "<f4"}[accessor["componentType"]]
        return np.frombuffer(self.view(accessor["bufferView"]), dtype).reshape(
            accessor["count"], -1
        )

    def corners(self, attribute, primitives=None):
        return np.concatenate(
            [
                self.array(each["attributes"][attribute])[
                    self.array(each["indices"]).reshape(-1, 3)
                ]
                for each in primitives or self.primitives
            ]
        )

    def image(self, name):
        (image,) = (image for image in self.json["images"] if image["name"] == name)
        return np.asarray(Image.open(io.BytesIO(self.view(image["bufferView"]))))

    def texels(self, name, primitives=None):
        """The texture at the centre of each triangle."""
        columns, rows = (self.corners("TEXCOORD_0", primitives).mean(axis=1) * baking.ATLAS_SIDE).T
        return self.image(name)[rows.astype(int), columns.astype(int)]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    # Just enough to hold every variant of every kind.
    return write_samples(tmp_path_factory.mktemp("samples"), 36)


@pytest.fixture(scope="module")
def good(samples):
    return [Glb(sample.path) for sample in samples if sample.expected_reason is None]


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        plans = [plan for index in range(72) if (plan := plan_sample(index, 0)).reason]
        patch.setattr("glowkit.samples.generate.plan_sample", lambda index, seed: plans[index])
        written = write_samples(tmp_path_factory.mktemp("flawed"), len(plans))
    return {sample.expected_reason: Glb(sample.path) for sample in written}


def test_a_shorter_run_repeats_the_start_of_a_longer_one(samples, tmp_path):
    again = write_samples(str(tmp_path / "new" / "folder"), 3)
    for first, second in zip(samples[:3], again, strict=True):
        assert first.path.name == second.path.name
        assert first.path.read_bytes() == second.path.read_bytes()


def test_two_seeds_share_a_folder(tmp_path):
    written = write_samples(tmp_path, 1, seed=1) + write_samples(tmp_path, 1, seed=2)
    assert sorted(tmp_path.iterdir()) == [sample.path for sample in written]
    assert written[0].path.name == "0000-lamp-seed1.glb"
    assert written[0].path.read_bytes() != written[1].path.read_bytes()


@pytest.mark.parametrize(("count", "seed", "culprit"), [(0, 0, "count"), (1, -1, "seed")])
def test_bad_arguments_are_refused_before_any_work(tmp_path, count, seed, culprit):
    with pytest.raises(ValueError, match=culprit):
        write_samples(tmp_path / "out", count, seed)
    assert not (tmp_path / "out").exists()


def test_a_failed_write_leaves_nothing_behind(tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError("disk full")

    monkeypatch.setattr(Path, "replace", fail)
    with pytest.raises(GlowkitError, match="disk full"):
        write_samples(tmp_path, 1)
    assert not list(tmp_path.iterdir())


def test_needs_no_heavy_packages():
    script = "import sys, glowkit.samples; assert not {'bpy', 'torch', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_first_twelve_cover_every_kind_and_stage(samples):
    assert not any(sample.expected_reason for sample in samples[:4])
    assert [sample.kind for sample in samples[:12] if not sample.expected_reason] == list(KINDS)
    assert [sample.expected_reason for sample in samples[:12] if sample.expected_reason] == [
        "too_few_vertices",
        "no_emission",
        "nothing_visible",
        "emission_overwhelming",
        "multiple_objects",
    ]


def test_later_rejects_are_one_in_ten_and_cycle_through_the_reasons():
    reasons = Counter(plan_sample(index, 0).reason for index in range(12, 232))
    assert reasons == {None: 198, **dict.fromkeys(REASONS, 2)}
    assert set(REASONS) == {*FLAWED_CRATES, *BAKED_FLAWS}


def test_samples_vary(samples, good):
    plans = [plan_sample(index, 0) for index in range(len(samples))]
    assert {plan.build for plan in plans if not plan.reason} == set(BUILDERS)
    assert len({glb.corners("POSITION").tobytes() for glb in good}) == len(good)
    strongest = Counter(glb.image("emission").sum(axis=(0, 1)).argmax() for glb in good)
    assert len(strongest) == 3 and min(strongest.values()) >= 3


def test_files_are_small_and_load_in_trimesh(samples):
    assert max(sample.path.stat().st_size for sample in samples) < 1_000_000
    for sample in samples[:4]:
        glb, scene = Glb(sample.path), trimesh.load(sample.path)
        assert len(scene.triangles) == len(glb.corners("POSITION"))
        extras = glb.json["asset"]["extras"]
        assert (extras["author"], extras["license"]) == ("glowkit samples", "CC0-1.0")
        assert extras["title"]


def test_normals_are_unit_and_agree_with_the_winding(good):
    for glb in good:
        corners, normals = glb.corners("POSITION"), glb.corners("NORMAL")
        flat = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        flat /= np.linalg.norm(flat, axis=1, keepdims=True)
        np.testing.assert_allclose(np.linalg.norm(normals, axis=2), 1, atol=1e-5)
        assert (normals * flat[:, None]).sum(axis=2).min() > 0.5


@pytest.mark.parametrize(
    ("shape", "volume"),
    [
        (shapes.box(1, 2, 3, bevel=0), 6),
        (shapes.box(1, 2, 3, bevel=0.03).turned(x=30).at(y=2), 6),
        (shapes.cylinder(1, 2), 2 * np.pi),
        (shapes.cylinder(1, 2, facets=4), 4),
        (shapes.ellipsoid(1, 1), 4 / 3 * np.pi),
        (shapes.hoop(1, 1, 0.5), 0.75 * np.pi),
        (shapes.vase([1, 1, 1], 2), 2 * np.pi),
    ],
)
def test_solids_are_closed_and_face_outward(shape, volume):
    mesh = trimesh.util.concatenate(
        trimesh.Trimesh(patch.positions.reshape(-1, 3), patch.triangles())
        for patch in shape.patches
    )
    mesh.merge_vertices(digits_vertex=6)
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(volume, rel=0.02)


def test_uvs_stay_inside_the_atlas_and_never_overlap(good):
    probes = np.random.default_rng(0).random((600, 2), dtype=np.float32)
    for glb in good:
        uvs = glb.corners("TEXCOORD_0")
        assert uvs.min() > 0 and uvs.max() < 1
        inside = True
        for start, end in ((0, 1), (1, 2), (2, 0)):
            edge = uvs[:, end] - uvs[:, start]
            inward = np.stack([edge[:, 1], -edge[:, 0]])
            inside = inside & (probes @ inward > (uvs[:, start] * inward.T).sum(axis=1))
        hits = inside.sum(axis=1)
        assert hits.max() == 1
        assert hits.mean() > 0.35


def test_slots_keep_their_padding_apart():
    painted = np.zeros((baking.ATLAS_SIDE, baking.ATLAS_SIDE), dtype=int)
    pad = baking.PADDING
    area = 0
    for slot in baking.pack_atlas(np.random.default_rng(0).uniform(0.005, 1, (200, 2))):
        rows = slice(slot.top - pad, slot.top + slot.height + pad)
        painted[rows, slot.left - pad : slot.left + slot.width + pad] += 1
        area += (slot.width + 2 * pad) * (slot.height + 2 * pad)
    assert (painted == 1).sum() == area


@pytest.mark.parametrize("size", [(2, 1), (1, 2)])
def test_paint_lands_where_the_uvs_point(size):
    front = shapes.box(*size, 1, bevel=0).patches[0]
    (slot,) = baking.pack_atlas(front.size[None])
    canvas = slot.canvas(front, np.random.default_rng(0))
    texture = np.zeros((baking.ATLAS_SIDE, baking.ATLAS_SIDE, 2))
    slot.paste(texture, np.stack(np.broadcast_arrays(canvas.x, canvas.y), axis=-1))
    columns, rows = (slot.uvs(front).reshape(-1, 2) * baking.ATLAS_SIDE).astype(int).T
    np.testing.assert_allclose(texture[rows, columns], front.chart.reshape(-1, 2), atol=0.01)


def test_materials_say_what_they_are_and_have_values_to_match(good):
    for glb in good:
        names = [material["name"] for material in glb.materials]
        assert len(set(names)) == len(names) >= 2
        for primitive in glb.primitives:
            words = set(names[primitive["material"]].split("_"))
            (substance,) = words & SUBSTANCES
            _, roughness, metallic = np.median(glb.texels("metallic_roughness", [primitive]), 0)
            assert (metallic > 127) == (substance in {"steel", "aluminium", "brass", "copper"})
            if substance in {"glass", "ceramic"}:
                assert roughness < 64
            if substance in {"rubber", "fabric", "concrete", "wood"}:
                assert roughness > 127


def test_good_samples_have_grain_and_a_mostly_black_emission_map(good):
    for glb in good:
        for channel in glb.image("base_color").reshape(-1, 3).T:
            assert entropy(np.bincount(channel), base=2) > 4
        assert 0.005 < glb.image("emission").any(axis=2).mean() < 0.5
        assert glb.image("emission").max() > 200
        assert glb.glowing
        for material in glb.glowing:
            assert material["emissiveFactor"] == [1, 1, 1] and "emissiveTexture" in material


@pytest.mark.parametrize("build", BUILDERS, ids=lambda build: build.__name__)
def test_parts_touch(build, monkeypatch):
    for seed in range(3):
        boxes = []

        def record(parts, shape, material, boxes=boxes, **decals):
            points = np.concatenate([patch.positions.reshape(-1, 3) for patch in shape.patches])
            boxes.append((points.min(axis=0), points.max(axis=0)))

        monkeypatch.setattr(Assembly, "add", record)
        build(Assembly(), Palette(np.random.default_rng(seed)))
        low, high = np.array(boxes).swapaxes(0, 1)
        reaches = (low[:, None] <= high[None] + 1e-6).all(axis=2)
        assert connected_components(reaches & reaches.T)[0] == 1


def test_each_reject_has_its_own_flaw_and_no_other(flawed):
    def flaws(glb):
        if not glb.materials:
            return {"no_materials"}
        pbr, base = glb.materials[0]["pbrMetallicRoughness"], glb.image("base_color")
        maps = [each["emissiveTexture"] for each in glb.glowing if "emissiveTexture" in each]
        own_map = bool(maps) and pbr["baseColorTexture"] not in maps
        lit = glb.image("emission").any(axis=2).mean() if own_map else np.nan
        spans = np.sort(glb.corners("POSITION")[..., 0], axis=1)
        spans = spans[spans[:, 0].argsort()]
        gap = (spans[1:, 0] - np.maximum.accumulate(spans[:-1, 2])).max()
        accessors = [
            glb.json["accessors"][each["attributes"]["POSITION"]] for each in glb.primitives
        ]
        found = {
            "too_few_vertices": sum(accessor["count"] for accessor in accessors) < 100,
            "low_texture_entropy": (base == base[0, 0]).all(),
            "no_emission": not glb.glowing,
            "no_emission_map": glb.glowing and not maps,
            "emission_equals_base_color": maps and not own_map,
            "no_metallic_roughness_map": "metallicRoughnessTexture" not in pbr,
            "nothing_visible": glb.materials[0]["alphaMode"] == "MASK" and not base[..., 3].any(),
            "emission_too_faint": 0 < lit < 1e-4,
            "emission_overwhelming": lit == 1 and glb.glowing == glb.materials,
            "multiple_objects": gap > 0.5,
        }
        return {reason for reason, present in found.items() if present}

    assert {reason: flaws(glb) for reason, glb in flawed.items()} == {
        reason: {reason} for reason in REASONS
    }
