"""The commands that train, run and score models."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import glowkit
from glowkit.cli.options import ConfigFile, DatasetFolder, Device, Overrides

Split = Annotated[Literal["test", "validation", "all"], typer.Option(help="The assets to list.")]


def train(
    model: Annotated[
        Literal["emission", "strength", "materials"],
        typer.Argument(
            help="emission also fits the strength estimator; strength refits it alone; "
            "materials is the segmenter, which also trains on a MIO folder."
        ),
    ],
    data: Annotated[str, typer.Option(metavar="DIR", help="A dataset: a folder, or s3://...")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The checkpoint to create or resume.")],
    preset: Annotated[
        Literal["tiny", "small", "paper"] | None,
        typer.Option(help="small by default. A resumed run keeps its checkpoint's settings."),
    ] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Train a model on a curated dataset. The same command resumes a stopped run."""
    from glowkit.core.settings import read_values

    folder = glowkit.train(model, data, out, preset, read_values(config, overrides or ()))
    typer.echo(f"The checkpoint is in {folder}")


def train_defaults() -> dict[str, "glowkit.Settings"]:
    from glowkit.training.presets import preset_settings

    return {
        f"Settings of {model}, in the small preset": preset_settings(model, "small")
        for model in ("emission", "strength", "materials")
    }


def texture(
    mesh: Annotated[
        Path,
        typer.Argument(
            metavar="MESH",
            help="A GLB, glTF, OBJ, PLY or STL file; with Blender, also FBX, USD, DAE or .blend. "
            "Or a folder of them, each beside a picture of the same name.",
        ),
    ],
    checkpoint: Annotated[
        Path, typer.Option(metavar="DIR", help="What `glowkit train emission` wrote.")
    ],
    out: Annotated[
        str, typer.Option(metavar="FILE.glb", help="The result. For a folder of meshes, a folder.")
    ],
    image: Annotated[
        Path | None, typer.Argument(metavar="[IMAGE]", help="A PNG, JPEG or WebP picture.")
    ] = None,
    paint: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add metallic and roughness from Hunyuan3D Paint."),
    ] = None,
    materials: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Or add them with a material segmenter's checkpoint."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**63 - 1)] = 0,
    device: Device = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Texture a mesh from one picture, as a GLB that glows."""
    settings = glowkit.TextureSettings.load(config, overrides or ())
    options: Any = {"paint": paint, "materials": materials, "seed": seed, "device": device}
    if image:
        textured = glowkit.texture(mesh, image, checkpoint, out, settings, **options)
        typer.echo(f"Wrote {out}: {textured.summary}")
        return
    jobs = glowkit.texture(mesh, None, checkpoint, out, settings, on_job=_print_job, **options)
    done = sum(job.error is None for job in jobs)
    typer.echo(f"{done} textured, {len(jobs) - done} failed")
    raise typer.Exit(0 if done else 1)


def materials(
    asset: Annotated[
        Path,
        typer.Argument(
            metavar="ASSET",
            help="A textured GLB, glTF, OBJ or PLY; with Blender, also FBX, USD, DAE or .blend.",
        ),
    ],
    checkpoint: Annotated[
        Path, typer.Option(metavar="DIR", help="What `glowkit train materials` wrote.")
    ],
    out: Annotated[str, typer.Option(metavar="FILE.glb", help="The result.")],
    metaclass: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="car, furniture, building, instrument or plant: allow only its MIO classes.",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="Seeds the tilts of the views.")
    ] = 0,
    device: Device = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Give a textured mesh a metallic-roughness map."""
    named = [f"metaclass={metaclass}"] if metaclass else []
    settings = glowkit.MaterialSettings.load(config, [*(overrides or ()), *named])
    segmented = glowkit.materials(asset, checkpoint, out, settings, seed=seed, device=device)
    typer.echo(f"Wrote {out}, {segmented.summary}")


def evaluate(
    predictions: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTIONS",
            help="A folder of ASSET_ID.glb (or another mesh format), or a checkpoint to run.",
        ),
    ],
    data: Annotated[
        str, typer.Option(metavar="DIR", help="A dataset, or a MIO folder for a segmenter.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to write the results to.")],
    split: Split = "test",
    device: Device = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Score textured meshes or a checkpoint on a dataset."""
    settings = glowkit.EvaluationSettings.load(config, overrides or ())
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
    """Write the benchmark's inputs, for any method to run on."""
    settings = glowkit.CaseSettings.load(config, overrides or ())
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
    """Train and score EmissionGen and its two ablations.

    The study generates its own assets, and scores on those that it did not train on.
    """
    settings = glowkit.StudySettings.load(config, overrides or ())
    typer.echo(glowkit.study(out, real, settings))


def _print_job(job: "glowkit.TextureJob") -> None:
    if job.error is None:
        typer.echo(f"Wrote {job.out}: {job.summary}")
    else:
        typer.echo(f"glowkit: {job.error}", err=True)
