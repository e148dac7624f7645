"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, as YAML or JSON.")]
