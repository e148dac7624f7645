"""`glowkit evaluate`, `glowkit test-set` and `glowkit study`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import glowkit
from glowkit.cli.errors import errors_as_one_line
from glowkit.cli.options import ConfigFile, DatasetFolder, Device, Overrides

Split = Annotated[Literal["test", "validation", "all"], typer.Option(help="The assets to list.")]


def evaluate(
    predictions: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTIONS",
            help="A folder of ASSET_ID.glb from any method, or a checkpoint to run.",
        ),
    ],
    data: Annotated[
        str, typer.Option(metavar="DIR", help="A dataset. For a segmenter, a MIO folder too.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="For the scores, a table and a page.")],
    split: Split = "test",
    device: Device = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Score textured meshes, an EmissionGen checkpoint or a material segmenter."""
    with errors_as_one_line():
        from glowkit.evaluation.settings import EvaluationSettings

        settings = EvaluationSettings.load(config, overrides or ())
        result = glowkit.evaluate(predictions, data, out, split, settings, device=device)
    typer.echo(result.markdown())
    typer.echo(f"The results are in {out}")


def test_set(
    data: DatasetFolder,
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder.")],
    split: Split = "test",
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Write the benchmark's bare meshes and references, for any method to run on."""
    with errors_as_one_line():
        from glowkit.evaluation.settings import CaseSettings

        settings = CaseSettings.load(config, overrides or ())
        count = glowkit.write_test_set(data, out, split, settings)
    typer.echo(f"Wrote {count:,} assets to {out}")


def study(
    out: Annotated[str, typer.Argument(metavar="DIR", help="The study to start or resume.")],
    real: Annotated[
        str | None, typer.Option(metavar="SOURCE", help="Other assets to score, never trained on.")
    ] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Generate assets, train EmissionGen and its two ablations, and score unseen assets."""
    with errors_as_one_line():
        from glowkit.evaluation.settings import StudySettings

        settings = StudySettings.load(config, overrides or ())
        typer.echo(glowkit.study(out, real, settings))
