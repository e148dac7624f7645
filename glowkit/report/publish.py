"""`glowkit.report`: write the page, the card, the credits and the previews beside a dataset."""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from glowkit import __version__
from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.manifests.export.tables import credits_csv, write_previews
from glowkit.manifests.reader import Dataset, open_dataset, read_description
from glowkit.manifests.schemas import CREDITS_FILE, DESCRIPTION_FILE, MANIFEST_FILE, PREVIEW_FOLDER
from glowkit.report.attachments import REPORT_FOLDER, Attachments
from glowkit.report.card import CARD_FILE, write_card
from glowkit.report.funnel import Funnel
from glowkit.report.gallery import Gallery
from glowkit.report.page import render_page
from glowkit.report.pictures import with_pictures

PAGE_FILE = "report.html"
VIEWERS = 100
_GENERATOR = b'<meta name="generator" content="glowkit">'


def report(
    data: Dataset | str | Path,
    *,
    viewers: int | None = None,
    assets: Iterable[str] = (),
    progress: bool = True,
) -> str:
    """Returns the location of the page, which needs the folder `report` beside it.

    Every accepted asset gets a preview. A viewer costs far more, so only `viewers` of them get
    one (100 by default), along with those whose ids are in `assets` and those that have one.
    """
    dataset = open_dataset(data.folder if isinstance(data, Dataset) else data)
    folder, named = dataset.folder, {assets} if isinstance(assets, str) else set(assets)
    if unknown := named.difference(dataset):
        raise GlowkitError(f"{min(unknown)!r} is not an accepted asset of {folder}")
    if (page := _read(folder, PAGE_FILE)) and _GENERATOR not in page:
        raise GlowkitError(f"{folder}/{PAGE_FILE} was not written by glowkit: move it away")

    stamp, description, funnel = _stamp(folder), read_description(folder), Funnel(folder)
    attachments = Attachments(folder)
    viewers = VIEWERS if viewers is None else viewers
    accepted = with_pictures(dataset, attachments, viewers, named, progress)
    del dataset  # Its records are a second copy of `accepted`.
    previews = write_previews(folder, accepted, attachments.read)
    _write_credits(folder, accepted)
    write_card(folder, description, funnel, accepted, previews)
    gallery = Gallery(folder, accepted, [stage.name for stage in funnel.stages], attachments)
    # The page comes last, because its stamp says that the other files are up to date.
    text = render_page(folder, description, funnel, accepted, gallery, stamp)
    files.write_bytes(f"{folder}/{PAGE_FILE}", text.encode())
    attachments.remove_unused()
    return f"{folder}/{PAGE_FILE}"


def is_up_to_date(folder: str) -> bool:
    wanted = {REPORT_FOLDER, CARD_FILE, CREDITS_FILE}
    if files.names_in(f"{folder}/views"):
        wanted.add(PREVIEW_FOLDER)
    is_whole = wanted <= set(files.names_in(folder))
    return is_whole and _stamp(folder).encode() in _read(folder, PAGE_FILE)


def _stamp(folder: str) -> str:
    """Hashes all that a report is made from. The manifest stands for the shards that it names."""
    digest = hashlib.sha256(__version__.encode() + _read(folder, DESCRIPTION_FILE))
    system, path = files.filesystem(f"{folder}/{MANIFEST_FILE}")
    with system.open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def _read(folder: str, name: str) -> bytes:
    location = f"{folder}/{name}"
    return files.read_bytes(location) if files.exists(location) else b""


def _write_credits(folder: str, accepted: pa.Table) -> None:
    header = credits_csv(accepted.slice(0, 0))
    if (present := _read(folder, CREDITS_FILE)) and not present.startswith(header):
        logging.getLogger(__name__).warning(
            "%s/%s is your own, and was left as it is.", folder, CREDITS_FILE
        )
    else:
        files.write_bytes(f"{folder}/{CREDITS_FILE}", credits_csv(accepted))
