"""Runs an EmissionGen checkpoint on the test list, from the files that any method is given."""

import json
import tempfile
from pathlib import Path

from tqdm import tqdm

from glowkit.errors import GlowkitError
from glowkit.evaluation.cases import Case, write_inputs
from glowkit.evaluation.settings import EvaluationSettings
from glowkit.formats.asset_file import file_sha256
from glowkit.inference.pipeline import TexturePipeline
from glowkit.inference.settings import TextureSettings
from glowkit.manifests import files
from glowkit.manifests.dataset import Dataset

_STAMP_FILE = "made-by.json"


def paint_cases(
    checkpoint: Path,
    dataset: Dataset,
    cases: list[Case],
    folder: Path,
    settings: EvaluationSettings,
    device: str | None,
    progress: bool,
) -> None:
    """Into `folder`. What the same weights made there from the same inputs is kept."""
    size = settings.texture_size_for(dataset.settings["render"]["resolution"])
    weights = {path.name: file_sha256(path) for path in sorted(checkpoint.glob("*.safetensors"))}
    inputs = {name: dataset.settings[name] for name in ("render", "luminous")}
    _claim(folder, {"weights": weights, "seed": settings.seed, "texture_size": size} | inputs)

    def missing(case: Case) -> list[Path]:
        names = (Path(subfolder, f"{case.asset_id}.glb") for subfolder in case.strengths)
        return [name for name in names if not (folder / name).exists()]

    if not (cases := list(filter(missing, cases))):
        return
    pipeline = TexturePipeline.from_pretrained(checkpoint, device=device)
    # Curation has taken the ground and specks away already.
    texturing = TextureSettings(texture_size=size, whole_scene=True)
    for case in tqdm(cases, "predictions", unit="asset", disable=not progress):
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(case, dataset[case.asset_id], Path(scratch))
            for name in missing(case):
                mesh = scratch / name
                textured = pipeline(mesh, mesh.with_suffix(".png"), texturing, seed=settings.seed)
                files.write_bytes(str(folder / name), textured.glb())


def _claim(folder: Path, stamp: dict[str, object]) -> None:
    path, content = folder / _STAMP_FILE, json.dumps(stamp, indent=2).encode()
    if path.exists() and path.read_bytes() == content:
        return
    if folder.exists() and not path.exists() and any(folder.glob("[!.]*")):
        raise GlowkitError(f"{folder} holds files that glowkit did not write: choose another --out")
    files.discard(folder)
    files.write_bytes(str(path), content)
