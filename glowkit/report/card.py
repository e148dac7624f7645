"""The dataset card: a README.md whose header tells Hugging Face's `datasets` what to load."""

import hashlib
import logging
from collections import Counter
from typing import Any

import pyarrow as pa

from glowkit.core import files
from glowkit.manifests.schemas import MANIFEST_FILE, SHARD_TABLES
from glowkit.report import templating
from glowkit.report.funnel import Funnel

CARD_FILE = "README.md"
MOST_LICENSES = 30
# The stages choose their own. Of the rest, these decide what a dataset holds, and are not private.
_SHARED_SETTINGS = ("recipe", "licenses", "split", "limits", "seed")


def shared_settings(settings: dict[str, Any], funnel: Funnel) -> dict[str, Any]:
    """The settings that are safe to publish, by dotted key, as `--set` takes them."""
    flat: dict[str, Any] = {}
    for name in _SHARED_SETTINGS:
        group = settings[name]
        is_group = isinstance(group, dict)
        flat |= {f"{name}.{key}": group[key] for key in group} if is_group else {name: group}
    return flat | {key: value for stage in funnel.stages for key, value in stage.settings.items()}


def write_card(
    folder: str,
    description: dict[str, Any],
    funnel: Funnel,
    accepted: pa.Table,
    previews: dict[str, str],
) -> None:
    location = f"{folder}/{CARD_FILE}"
    if files.exists(location) and not _is_untouched(files.read_bytes(location)):
        logging.getLogger(__name__).warning(
            "%s is your own, and was left as it is. Move it away to get a new card.", location
        )
        return
    licenses = Counter(" ".join((text or "").split()) for text in accepted["license"].to_pylist())
    text = templating.render(
        __package__,
        "card.md",
        description=description,
        settings=shared_settings(description["settings"], funnel),
        funnel=funnel,
        splits=Counter(accepted["split"].to_pylist()).most_common(),
        licenses=licenses.most_common(MOST_LICENSES),
        other_licenses=len(licenses) - MOST_LICENSES,
        previews=previews,
        columns=_stored_columns(folder, previews),
    )
    files.write_bytes(location, _with_checksum(text.encode()))


def _with_checksum(text: bytes) -> bytes:
    digest = hashlib.sha256(text).hexdigest()[:16].encode()
    return text + b"<!-- glowkit keeps this card up to date until it is edited: %s -->\n" % digest


def _is_untouched(card: bytes) -> bool:
    return card == _with_checksum(b"".join(card.splitlines(keepends=True)[:-1]))


def _stored_columns(folder: str, previews: dict[str, str]) -> dict[str, dict[str, str]]:
    """The column types of each table that has a file."""
    examples = {"previews": next(iter(previews.values()), None), "manifest": MANIFEST_FILE}
    for table in SHARD_TABLES:
        shards = (name for name in files.names_in(f"{folder}/{table}") if name.startswith("shard-"))
        examples[table] = next((f"{table}/{name}" for name in shards), None)
    columns = {}
    for table, name in examples.items():
        if name:
            with files.parquet(f"{folder}/{name}") as file:
                types = {field.name: str(field.type) for field in file.schema_arrow}
            columns[table] = {key: kind.replace("element: ", "") for key, kind in types.items()}
    return columns
