"""Fill the ledger: the sources, filtered and sampled, and what the dataset holds already."""

from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from glowkit.core.errors import GlowkitError
from glowkit.manifests.manifest import manifest_batches
from glowkit.pipeline.ledger import Ledger
from glowkit.pipeline.sources.catalogue import Catalogue
from glowkit.pipeline.sources.licenses import is_allowed
from glowkit.pipeline.sources.source import Source


def take_sources(
    ledger: Ledger,
    catalogue: Catalogue,
    names: Iterable[str | Path],
    licenses: tuple[str, ...],
    limit: int | None,
    progress: bool,
) -> int:
    """Returns how many there were to take the sample from."""
    sources = (source for name in names for source in catalogue.expand(name))
    with tqdm(sources, "listing", unit=" assets", delay=2, disable=not progress) as listed:
        ledger.add_inputs(source for source in listed if _may_be_allowed(source, licenses))
    # Objaverse's metadata is large, so a sample reads only its own share unless it has to.
    if licenses:
        _add_objaverse_metadata(ledger, catalogue, licenses, progress)
    if not (population := ledger.input_count()):
        raise GlowkitError("no asset has one of those licenses" if licenses else "no source given")
    if limit:
        ledger.keep_sample(limit)
    if not licenses:
        _add_objaverse_metadata(ledger, catalogue, licenses, progress)
    return population


def take_earlier_rows(ledger: Ledger, catalogue: Catalogue, folder: str, is_pilot: bool) -> None:
    """They are judged again, so that one set of settings holds for the whole dataset.

    A pilot leaves those outside its sample as they are, since judging them may take work.
    """
    for batch in manifest_batches(folder):
        named = [ledger.has_input(uri) for uri in batch["source_uri"].to_pylist()]
        statuses = batch["status"].to_pylist()
        for index, (is_named, status) in enumerate(zip(named, statuses, strict=True)):
            if status == "accepted" or not is_named:
                row = batch.slice(index, 1).to_pylist()[0]
                ledger.add_earlier(row, is_named)
                if is_pilot and not is_named:
                    ledger.put_row(row)
                else:
                    ledger.add_inputs([catalogue.recall(row)])


def _may_be_allowed(source: Source, licenses: tuple[str, ...]) -> bool:
    """Where an index gives no licence, the file itself may."""
    listed = (source.metadata or {}).get("license")
    return not listed or is_allowed(listed, licenses)


def _add_objaverse_metadata(
    ledger: Ledger, catalogue: Catalogue, licenses: tuple[str, ...], progress: bool
) -> None:
    folders = ledger.objaverse_inputs()
    for root, sources in tqdm(folders, "metadata", unit=" files", delay=2, disable=not progress):
        records = catalogue.objaverse.metadata(root)
        described = (
            source._replace(metadata=(source.metadata or {}) | records.get(source.asset_id, {}))
            for source in sources
        )
        ledger.remove_inputs(source.uri for source in sources)
        ledger.add_inputs(source for source in described if _may_be_allowed(source, licenses))
