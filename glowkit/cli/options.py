"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, as YAML or JSON.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting from below. Overrides --config."),
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as cpu or cuda:1. A GPU by default.")
]
DatasetFolder = Annotated[
    str, typer.Argument(metavar="DIR", help="A dataset: a folder, or s3://...")
]
