"""Each command is a thin call of a public function, which is imported only when it runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import glowkit
from glowkit.cli.errors import errors_as_one_line
from glowkit.cli.evaluate import evaluate, study, test_set
from glowkit.cli.materials import materials
from glowkit.cli.options import ConfigFile, DatasetFolder, Overrides
from glowkit.cli.texture import texture
from glowkit.curation_stages.verdicts import Stage

app = typer.Typer(
    help="Materials that glow: curate emissive 3D assets, train on them, and texture meshes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def curate(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="A file, a folder, a list, a URL, objaverse or objaverse-xl[:SITE].",
        ),
    ],
    out: Annotated[
        str,
        typer.Option(metavar="DIR", help="The dataset to create or add to: a folder, or s3://..."),
    ],
    config: ConfigFile = None,
    overrides: Overrides = None,
    until: Annotated[Stage | None, typer.Option(help="Stop after this stage.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Run a pilot on a seeded sample of N assets."),
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="RAY", envvar="RAY_ADDRESS", help="Use this Ray cluster, not a local one."
        ),
    ] = None,
) -> None:
    """Take assets through the five stages into a Parquet dataset."""
    with errors_as_one_line():
        run = glowkit.curate
        from glowkit.core import files
        from glowkit.pipeline.settings import CurationSettings
        from glowkit.report.funnel import summarise
        from glowkit.report.publish import PAGE_FILE

        settings = CurationSettings.load(config, overrides or ())
        dataset = run(sources, out, settings, until=until, limit=limit, address=address)
    typer.echo(summarise(dataset.folder))
    typer.echo(f"The dataset is in {dataset.folder}")
    if files.exists(page := f"{dataset.folder}/{PAGE_FILE}"):
        typer.echo(f"The report is {page}")


@app.command()
def samples(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many to write.")],
    seed: Annotated[int, typer.Option(metavar="N", min=0)] = 0,
) -> None:
    """Generate glowing GLB assets, with a few that each stage rejects."""
    with errors_as_one_line():
        written = glowkit.write_samples(folder, count, seed)
    typer.echo(f"Wrote {len(written)} samples to {folder}")


@app.command()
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
        typer.Option(help="small by default; strength defaults to its checkpoint's settings."),
    ] = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Train a model on a curated dataset. The same command resumes a stopped run."""
    with errors_as_one_line():
        from glowkit.core.settings import read_values

        folder = glowkit.train(model, data, out, preset, read_values(config, overrides or ()))
    typer.echo(f"The checkpoint is in {folder}")


@app.command()
def report(
    data: DatasetFolder,
    viewers: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Give at least N accepted assets a viewer (100)."),
    ] = None,
    assets: Annotated[
        list[str] | None, typer.Option("--asset", metavar="ID", help="Give this one a viewer too.")
    ] = None,
) -> None:
    """Write a dataset's report.html, its card, its credits and its previews."""
    with errors_as_one_line():
        page = glowkit.report(data, viewers=viewers, assets=assets or ())
    typer.echo(f"The report is {page}")


@app.command()
def export(
    data: DatasetFolder,
    format: Annotated[
        Literal["images", "mio"],
        typer.Option(
            help="images: a PNG for each valid strength, light and view, with maps and cameras. "
            "mio: pictures, with derived labels of 14 materials."
        ),
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder.")],
) -> None:
    """Write a dataset as files that other tools read."""
    with errors_as_one_line():
        count = glowkit.export(data, out, format)
    typer.echo(f"Wrote {count:,} pictures to {out}")


app.command()(texture)
app.command()(materials)
app.command()(evaluate)
app.command()(test_set)
app.command()(study)
