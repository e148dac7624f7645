"""The commands that make, describe and export datasets."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import glowkit
from glowkit.cli.options import ConfigFile, DatasetFolder, Overrides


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
    until: Annotated[
        str | None,
        typer.Option(
            metavar="STAGE",
            help="Stop after coarse, emission, render, luminous, screen or a stage of your own.",
        ),
    ] = None,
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
    settings = glowkit.CurationSettings.load(config, overrides or ())
    dataset = glowkit.curate(sources, out, settings, until=until, limit=limit, address=address)

    from glowkit.core import files
    from glowkit.report.funnel import summarise
    from glowkit.report.publish import PAGE_FILE

    typer.echo(summarise(dataset.folder))
    typer.echo(f"The dataset is in {dataset.folder}")
    if files.exists(page := f"{dataset.folder}/{PAGE_FILE}"):
        typer.echo(f"The report is {page}")


def samples(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many to write.")],
    seed: Annotated[int, typer.Option(metavar="N", min=0)] = 0,
) -> None:
    """Generate glowing GLB assets. A few are made for the stages to reject."""
    written = glowkit.write_samples(folder, count, seed)
    typer.echo(f"Wrote {len(written)} samples to {folder}")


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
    """Write a dataset's report, card, credits and previews."""
    page = glowkit.report(data, viewers=viewers, assets=assets or ())
    typer.echo(f"The report is {page}")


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
    count = glowkit.export(data, out, format)
    typer.echo(f"Wrote {count:,} pictures to {out}")
