"""How every command reports what stopped it."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from glowkit.core.errors import GlowkitError


@contextmanager
def errors_as_one_line() -> Iterator[None]:
    try:
        yield
    except (GlowkitError, OSError) as error:
        typer.echo(f"glowkit: {error}", err=True)
        raise typer.Exit(1) from error
