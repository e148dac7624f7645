"""Around the libraries that load and save pretrained networks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from transformers.utils.logging import (
    get_verbosity,
    set_tqdm_hook,
    set_verbosity,
    set_verbosity_error,
)

from glowkit.core.errors import GlowkitError


@contextmanager
def fetching(name_or_folder: str | Path) -> Iterator[None]:
    """Around a library's `from_pretrained`, whose errors run to many lines.

    A `Path` is a folder. If it is absent, no repository of that name is fetched in its place.
    """
    if isinstance(name_or_folder, Path) and not name_or_folder.is_dir():
        raise GlowkitError(f"cannot load {name_or_folder}: there is no such folder")
    try:
        yield
    except Exception as error:  # The Hub's client and each loader have errors of their own.
        cause = str(error).strip().partition("\n")[0]
        raise GlowkitError(f"cannot load {name_or_folder}: {cause}") from error


@contextmanager
def quietly() -> Iterator[None]:
    """No reports or progress bars from reading and writing weights. Downloads keep their bars."""
    verbosity = get_verbosity()
    set_verbosity_error()
    before = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(before)
        set_verbosity(verbosity)
