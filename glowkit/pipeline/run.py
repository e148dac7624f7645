"""`curate`: from sources to a published dataset."""

import asyncio
import logging
import sqlite3
import sys
import uuid
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from glowkit import CURATE_EXTRA
from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.curation_stages.verdicts import STAGES, Stage
from glowkit.manifests.reader import Dataset, open_dataset
from glowkit.manifests.writer import RenderStore
from glowkit.pipeline import intake, output
from glowkit.pipeline.examiner import Examiner
from glowkit.pipeline.executor.cluster import Cluster
from glowkit.pipeline.executor.workers import Workers
from glowkit.pipeline.journal import Journal
from glowkit.pipeline.ledger import Ledger
from glowkit.pipeline.lock import locked
from glowkit.pipeline.manifest import Manifest
from glowkit.pipeline.measurer import Measurer
from glowkit.pipeline.scheduler import Scheduler
from glowkit.pipeline.settings import CurationSettings
from glowkit.pipeline.sources.catalogue import Catalogue
from glowkit.pipeline.sources.fetcher import Fetcher
from glowkit.pipeline.sources.objaverse import hub_access
from glowkit.pipeline.sources.transfer import Transfer
from glowkit.report import pilot
from glowkit.report.publish import is_up_to_date, report


def curate(
    sources: str | Path | Iterable[str | Path],
    out: str | Path,
    settings: CurationSettings | Mapping[str, Any] | None = None,
    *,
    until: Stage | None = None,
    limit: int | None = None,
    address: str | None = None,
    progress: bool = True,
) -> Dataset:
    """Takes assets through the five stages into the dataset `out`, a folder or an fsspec URL.

    A source is a file, a folder, a list, a URL, "objaverse" or "objaverse-xl[:site]". Running
    again on the same `out` adds to that dataset, and does only the work that is missing.
    `until` stops after a stage, `limit` takes a seeded sample and projects it onto the whole,
    and `address` names a running Ray cluster to use in place of a local one.
    """
    _check_blender(address)
    checked = CurationSettings.check(settings or {})
    if until not in (None, *STAGES):
        raise GlowkitError(f"until must be one of {', '.join(STAGES)}, not {until!r}")
    if limit is not None and limit < 1:
        raise GlowkitError(f"limit must be 1 or more, not {limit}")
    names = [sources] if isinstance(sources, str | Path) else sources
    folder = files.absolute(out)
    run = partial(_run, names, folder, checked, until, limit, address, progress)
    try:
        if _is_in_an_event_loop():  # Such as a notebook's.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(run).result()
        else:
            run()
    except sqlite3.OperationalError as error:
        raise GlowkitError(f"cannot keep the run's index in $TMPDIR: {error}") from error
    return open_dataset(folder)


def _check_blender(address: str | None) -> None:
    """On another Python the `curate` extra installs without bpy. A cluster brings its own."""
    if sys.version_info[:2] != (3, 11) or not (address or find_spec("bpy")):
        raise GlowkitError(f"curate needs bpy: install {CURATE_EXTRA}")


def _is_in_an_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run(
    names: Iterable[str | Path],
    folder: str,
    settings: CurationSettings,
    until: Stage | None,
    limit: int | None,
    address: str | None,
    progress: bool,
) -> None:
    output.check_output(folder, settings)
    transfer = Transfer(settings.download, settings.limits, *hub_access())
    fetcher = Fetcher(transfer, run_id=uuid.uuid4().hex[:8])
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(settings.seed)))
        catalogue = Catalogue(transfer)
        population = intake.take_sources(
            ledger, catalogue, names, settings.licenses, limit, progress
        )
        sample = ledger.input_count()

        stack.enter_context(locked(folder))
        output.check_output(folder, settings)  # Another run may have ended during the listing.
        if not output.has_renders(folder):
            output.write_description(folder, settings)
        intake.take_earlier_rows(ledger, catalogue, folder, is_pilot=bool(limit))
        store = RenderStore(folder)
        cluster = stack.enter_context(closing(Cluster(address)))
        journal = stack.enter_context(closing(Journal(folder)))
        with closing(Workers(settings, cluster, fetcher, folder)) as workers:
            examiner = Examiner(settings, until, Measurer(settings, workers, journal, store))
            scheduler = Scheduler(ledger, examiner, workers, settings.licenses, progress)
            stage_seconds = asyncio.run(scheduler.run())
        journal.save()

        manifest = Manifest(ledger, settings.split)
        projection = None
        if limit:
            sampled = (row for row in manifest.rows() if ledger.is_named(row["source_uri"]))
            projection = pilot.project(sampled, sample, population, workers.render_count)
        store.publish(manifest.rows(), manifest.members, cluster.run_all)
        output.write_description(folder, settings, projection, stage_seconds)
        journal.compact()
        cluster.tidy_every_node(fetcher.cache.clear)
        _try_to_report(folder, progress)


def _try_to_report(folder: str, progress: bool) -> None:
    try:
        if not is_up_to_date(folder):
            report(folder, progress=progress)
    except Exception as error:  # The dataset is published, and nothing here may fail the run.
        logging.getLogger(__name__).warning(
            "The dataset is whole, but its report was not written (%s). Try `glowkit report`.",
            error,
        )
