"""`glowkit.evaluate`: picks the benchmark, runs a checkpoint if it is given one, and scores."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from glowkit import __version__
from glowkit.assets.gltf.document import GltfDocument, malformed_is_unreadable
from glowkit.assets.load import load_scene
from glowkit.core import files
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.evaluation.cases import CURATED_LIMITS, Case, check_split, listed_cases, write_inputs
from glowkit.evaluation.emission_benchmark import predictions_in, score_predictions
from glowkit.evaluation.results import Evaluation
from glowkit.evaluation.settings import EvaluationSettings, Split
from glowkit.inference.materials.material_pipeline import MaterialPipeline
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import TextureSettings
from glowkit.inference.texturing.texture_pipeline import TexturePipeline
from glowkit.manifests.mio_folder import is_mio_folder
from glowkit.manifests.reader import Dataset, open_dataset
from glowkit.models.config import SEGMENTER_FILE, UNET_FILE

# Under this key, each predicted GLB records a digest of everything that it was made from.
_INPUTS_KEY = "evaluated_from"


def evaluate(
    predictions: str | Path,
    data: Dataset | str | Path,
    out: str | Path,
    split: Split = "test",
    settings: EvaluationSettings | Mapping[str, Any] | None = None,
    *,
    device: str | None = None,
    progress: bool = True,
) -> Evaluation:
    """Scores a folder of `<asset_id>.glb`, or a checkpoint, and writes the results into `out`."""
    check_split(split)
    settings = EvaluationSettings.check(settings)
    source, folder = Path(files.absolute(predictions)), files.local_output(out, "an evaluation")
    if not source.is_dir():
        raise GlowkitError(f"{predictions} is not a folder of predictions, or a checkpoint")
    folder.mkdir(parents=True, exist_ok=True)  # A bad `out` fails before hours of work.
    location = data.folder if isinstance(data, Dataset) else files.absolute(data)
    is_emissiongen = (source / UNET_FILE).exists()

    if (source / SEGMENTER_FILE).exists() and not is_emissiongen:
        # torch takes seconds to import, and a bad input should be refused before that.
        from glowkit.evaluation.segmenter_benchmark import score_on_assets, score_on_pictures

        pipeline = MaterialPipeline.from_pretrained(source, device=device)
        if is_mio_folder(Path(location)):
            result = score_on_pictures(
                pipeline.segmenter, Path(location), split, settings.mio_encoding, progress
            )
        else:
            result = score_on_assets(
                pipeline, open_dataset(data, "all"), split, settings, device, progress
            )
    else:
        dataset, predicted = open_dataset(data, "all"), source
        cases = listed_cases(dataset, split, settings)
        if is_emissiongen:
            predicted = folder / "predictions"
            predict_cases(source, dataset, cases, predicted, settings, device, progress)
        elif not predictions_in(source, {case.asset_id for case in cases}):
            raise GlowkitError(
                f"{predictions} is no checkpoint, and has no file for any of the {len(cases)} "
                f"listed assets, such as {cases[0].asset_id}.glb"
            )
        from glowkit.evaluation.perceptual import PerceptualMetrics

        perceptual = PerceptualMetrics(settings.networks, device)
        result = score_predictions(predicted, dataset, cases, perceptual, progress)

    if split == "all":
        result.notes.insert(0, "Every split is scored, and so are any assets that were trained on.")
    scored = {"predictions": str(source), "data": location, "split": split}
    result.save(folder, scored | {"settings": settings.model_dump(mode="json")})
    return result


def predict_cases(
    checkpoint: Path,
    dataset: Dataset,
    cases: list[Case],
    folder: Path,
    settings: EvaluationSettings,
    device: str | None,
    progress: bool,
) -> None:
    """Runs an EmissionGen checkpoint on the files that any other method is given.

    A GLB in `folder` is kept if the same weights made it from the same inputs.
    """
    size = settings.texture_size_for(dataset.settings["render"]["resolution"])
    weights = [_weights_digest(path) for path in sorted(checkpoint.glob("*.safetensors"))]

    def outdated(case: Case) -> dict[Path, str]:
        """The case's missing or outdated files, each with the digest that it should record."""
        shown = dataset[case.asset_id].record["render_hash"], case.view, case.light
        digests = {}
        for subfolder, strength in case.strengths.items():
            inputs = json.dumps([__version__, weights, settings.seed, size, shown, strength])
            name = Path(subfolder, f"{case.asset_id}.glb")
            digests[name] = hashlib.sha256(inputs.encode()).hexdigest()[:16]
        return {name: it for name, it in digests.items() if _recorded_digest(folder / name) != it}

    if not (work := [(case, digests) for case in cases if (digests := outdated(case))]):
        return
    pipeline = TexturePipeline.from_pretrained(checkpoint, device=device)
    # Curation has already removed any ground plane and far specks.
    texturing = TextureSettings(texture_size=size, whole_scene=True)
    for case, digests in tqdm(work, "predictions", unit="asset", disable=not progress):
        for name in digests:
            (folder / name).unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(case, dataset[case.asset_id], Path(scratch))
            try:
                mesh = load_scene(Path(scratch, f"{case.asset_id}.glb"), CURATED_LIMITS)
            except GlowkitError as error:
                logging.getLogger(__name__).warning("%s will count as missing", error)
                continue
            prepared = PreparedMesh.prepare(mesh, texturing)
            for name, digest in digests.items():
                picture = scratch / name.with_suffix(".png")
                textured = pipeline(prepared, picture, texturing, seed=settings.seed)
                textured.record[_INPUTS_KEY] = digest
                files.write_bytes(str(folder / name), textured.glb())


def _weights_digest(weights_file: Path) -> str:
    """Skips the header, because safetensors orders it differently each time that it is written."""
    try:
        with safe_open(weights_file, "np") as stored:
            digest = hashlib.sha256(json.dumps(stored.metadata(), sort_keys=True).encode())
    except SafetensorError as error:
        raise GlowkitError(f"{weights_file} is damaged") from error
    with weights_file.open("rb") as file:
        file.seek(8 + int.from_bytes(file.read(8), "little"))
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def _recorded_digest(path: Path) -> str | None:
    if not path.exists():
        return None
    with suppress(AssetError), malformed_is_unreadable():
        return GltfDocument.read(path).json["materials"][0]["extras"]["glowkit"][_INPUTS_KEY]
    raise GlowkitError(f"{path} was not written by `glowkit evaluate`: choose another --out")
