"""The benchmark's test list, and the inputs that it gives to a method. Needs no extra."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import trimesh

from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.core.files import new_folder
from glowkit.core.limits import Limits, MeshLimits
from glowkit.evaluation.settings import CaseSettings, Split
from glowkit.geometry.lights import LIGHT_NAMES, LightName
from glowkit.imaging.pictures import encode_png
from glowkit.manifests.reader import Asset, Dataset, open_dataset

# The inputs and the predictions both have these subfolders.
MAIN, DIM, BRIGHT = ".", "dim", "bright"
# Curation accepts larger meshes than texturing does by default, and each of them must be scored.
CURATED_LIMITS = MeshLimits(triangles=Limits().triangles, file_bytes=Limits().file_bytes)


@dataclass(frozen=True)
class Case:
    """One asset of the test list, and how its reference pictures are drawn."""

    asset_id: str
    view: str
    light: LightName
    strengths: dict[str, float]  # The reference's emission strength in each subfolder.

    @property
    def row(self) -> dict[str, object]:
        return {
            "asset_id": self.asset_id,
            "reference_view": self.view,
            "reference_light": self.light,
            "true_strength": self.strengths[MAIN],
        }

    def reference(self, asset: Asset, subfolder: str = MAIN) -> Annotated[Floats, "h w 4"]:
        return asset.views[self.view].reference(self.light, self.strengths[subfolder])


def check_split(split: Split) -> None:
    if split not in get_args(Split):
        raise GlowkitError(f"split must be one of {', '.join(get_args(Split))}, not {split!r}")


def listed_ids(
    dataset: Dataset, split: Split, settings: CaseSettings, must_glow: bool = True
) -> list[str]:
    """Assets are drawn by their content, so the list does not depend on where the files were."""
    records = dataset.usable_records(must_glow)
    if split != "all" and not len(records := records.filter(pc.field("split") == split)):
        raise GlowkitError(
            f"the {split} split of {dataset.folder} is empty: curate more assets, "
            "or score every split with --split all"
        )
    rows = records.select(["asset_id", "content_hash"]).to_pylist()
    rows.sort(key=lambda row: (_key(row, settings), row["asset_id"]))
    return [row["asset_id"] for row in rows[: settings.count]]


def random_for(asset: Asset, settings: CaseSettings) -> np.random.Generator:
    return np.random.default_rng(_key(asset.record, settings))


def listed_cases(dataset: Dataset, split: Split, settings: CaseSettings) -> list[Case]:
    return [_case(dataset[id_], settings) for id_ in listed_ids(dataset, split, settings)]


def stacked(asset: Asset, name: str) -> Annotated[np.ndarray, "view h w ..."]:
    """One map, such as "albedo", from all of the asset's views."""
    return np.stack([getattr(view, name) for view in asset.views.values()])


def bare_mesh(asset: Asset) -> bytes:
    """A GLB with no materials. It has no UVs either, because seams show where materials change."""
    mesh = asset.mesh
    bare = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_normals=mesh.normals, process=False)
    return trimesh.exchange.gltf.export_glb(bare.scene(), include_normals=True)


def write_inputs(case: Case, asset: Asset, folder: Path) -> None:
    mesh = bare_mesh(asset)
    for subfolder in case.strengths:
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
        (folder / subfolder / f"{case.asset_id}.glb").write_bytes(mesh)
        picture = encode_png(case.reference(asset, subfolder))
        (folder / subfolder / f"{case.asset_id}.png").write_bytes(picture)


def write_test_set(
    data: Dataset | str | Path,
    out: str | Path,
    split: Split = "test",
    settings: CaseSettings | Mapping[str, Any] | None = None,
) -> int:
    """Writes each listed asset's bare mesh and references to the new folder `out`.

    Returns the number of assets.
    """
    check_split(split)
    settings, dataset = CaseSettings.check(settings), open_dataset(data, "all")
    cases = listed_cases(dataset, split, settings)
    with new_folder(out) as partial:
        for case in cases:
            write_inputs(case, dataset[case.asset_id], partial)
        # The true strength is what methods must estimate.
        listed = pd.DataFrame(case.row for case in cases).drop(columns="true_strength")
        listed.to_csv(partial / "cases.csv", index=False)
    return len(cases)


def _key(record: dict[str, str], settings: CaseSettings) -> int:
    return int(hashlib.sha256(f"{settings.seed} {record['content_hash']}".encode()).hexdigest(), 16)


def _case(asset: Asset, settings: CaseSettings) -> Case:
    random, views = random_for(asset, settings), asset.reference_views
    strength = float(random.choice(list(views)))
    view = str(random.choice(views[strength]))
    strengths = {MAIN: strength}
    valid = [each for each in views if view in views[each]]
    if settings.glare and len(valid) > 1:
        strengths |= {DIM: min(valid), BRIGHT: max(valid)}
    return Case(asset.asset_id, view, LIGHT_NAMES[random.integers(len(LIGHT_NAMES))], strengths)
