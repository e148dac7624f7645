"""`glowkit.evaluate`: tells what it is given, and scores it."""

from pathlib import Path

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.evaluation.cases import listed_cases
from glowkit.evaluation.emission import predictions_in, score_predictions
from glowkit.evaluation.painting import paint_cases
from glowkit.evaluation.results import Evaluation
from glowkit.evaluation.settings import EvaluationSettings, Split
from glowkit.inference.material_pipeline import MaterialPipeline
from glowkit.manifests.mio_folder import is_mio_folder
from glowkit.manifests.reader import Dataset, open_dataset
from glowkit.models.config import SEGMENTER_FILE, UNET_FILE


def evaluate(
    predictions: str | Path,
    data: Dataset | str | Path,
    out: str | Path,
    split: Split = "test",
    settings: EvaluationSettings | None = None,
    *,
    device: str | None = None,
    progress: bool = True,
) -> Evaluation:
    """Scores a folder of `<asset_id>.glb`, or a checkpoint, and writes the results into `out`."""
    settings = settings or EvaluationSettings()
    source, folder = Path(files.absolute(predictions)), files.local_output(out, "an evaluation")
    if not source.is_dir():
        raise GlowkitError(f"{predictions} is not a folder of predictions, or a checkpoint")
    folder.mkdir(parents=True, exist_ok=True)  # Refused now, and not after hours.
    location = data.folder if isinstance(data, Dataset) else files.absolute(data)
    is_emissiongen = (source / UNET_FILE).exists()

    if (source / SEGMENTER_FILE).exists() and not is_emissiongen:
        # torch takes seconds to import, and a bad input should be refused before that.
        from glowkit.evaluation.materials import score_on_assets
        from glowkit.evaluation.mio import score_on_pictures

        pipeline = MaterialPipeline.from_pretrained(source, device=device)
        if is_mio_folder(Path(location)):
            result = score_on_pictures(
                pipeline.segmenter, Path(location), split, settings.mio_encoding, progress
            )
        else:
            result = score_on_assets(
                pipeline, open_dataset(data), split, settings, device, progress
            )
    else:
        dataset, painted = open_dataset(data), source
        cases = listed_cases(dataset, split, settings)
        if is_emissiongen:
            painted = folder / "predictions"
            paint_cases(source, dataset, cases, painted, settings, device, progress)
        elif not predictions_in(source).keys() & {case.asset_id for case in cases}:
            raise GlowkitError(
                f"{predictions} is no checkpoint, and has no file for any of the {len(cases)} "
                f"listed assets, such as {cases[0].asset_id}.glb"
            )
        from glowkit.evaluation.perception import Perception

        perception = Perception(settings.networks, device)
        result = score_predictions(painted, dataset, cases, perception, progress)

    if split == "all":
        result.notes.insert(0, "Every split is scored, and so are any assets that were trained on.")
    scored = {"predictions": str(source), "data": location, "split": split}
    result.save(folder, scored | {"settings": settings.model_dump(mode="json")})
    return result
