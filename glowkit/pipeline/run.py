"""`curate`: from sources to a published dataset."""

import asyncio
import logging
import sqlite3
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from glowkit import CURATE_EXTRA
from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.curation_stages.stage import Stage
from glowkit.manifests.reader import Dataset, open_dataset
from glowkit.manifests.schemas import MANIFEST_SCHEMA
from glowkit.manifests.writer import RenderStore
from glowkit.pipeline import output
from glowkit.pipeline.cache import MeasurementCache
from glowkit.pipeline.executor.cluster import Cluster
from glowkit.pipeline.executor.pools import Executor
from glowkit.pipeline.flow import AssetFlow
from glowkit.pipeline.index import RunIndex, take_earlier_rows, take_sources
from glowkit.pipeline.scheduler import Scheduler
from glowkit.pipeline.settings import CurationSettings, as_items
from glowkit.pipeline.sources.catalogue import Catalogue
from glowkit.pipeline.sources.fetcher import Fetcher
from glowkit.pipeline.sources.objaverse import hub_access
from glowkit.pipeline.sources.transfer import Transfer
from glowkit.pipeline.splits import FinalRows
from glowkit.report.funnel import Projection
from glowkit.report.publish import is_up_to_date, report


def curate(
    sources: str | Path | Iterable[str | Path],
    out: str | Path,
    settings: CurationSettings | Mapping[str, Any] | None = None,
    *,
    stages: Sequence[Stage | type[Stage] | str] = (),
    until: str | None = None,
    limit: int | None = None,
    address: str | None = None,
    progress: bool = True,
) -> Dataset:
    """Takes assets through the five stages into the dataset `out`, a folder or an fsspec URL.

    A source is a file, a folder, a list, a URL, "objaverse" or "objaverse-xl[:site]". Running
    again on the same `out` adds to that dataset, and does only the work that is missing.

    `stages` are your own, and run after the standard five. `until` stops after a stage. `limit`
    takes a seeded sample and projects it onto the whole. `address` names a running Ray cluster
    to use in place of a local one.
    """
    _check_blender(address)
    if stages and isinstance(settings, CurationSettings | Mapping | None):
        values = dict(settings or {})
        settings = values | {"stages": as_items(values.get("stages")) + as_items(stages)}
    checked = CurationSettings.check(settings)
    if until not in (None, *(known := [stage.name for stage in checked.all_stages()])):
        raise GlowkitError(f"until must be one of {', '.join(known)}, not {until!r}")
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
    until: str | None,
    limit: int | None,
    address: str | None,
    progress: bool,
) -> None:
    output.check_output(folder, settings)
    transfer = Transfer(settings.download, settings.limits, *hub_access())
    fetcher = Fetcher(transfer, run_id=uuid.uuid4().hex[:8])
    stages = settings.all_stages()
    declared = {name: kind for stage in stages for name, kind in stage.column_types().items()}
    explained = [stage.explain() for stage in settings.stages]  # A mistake shows before any work.
    with ExitStack() as stack:
        # List the inputs.
        index = stack.enter_context(closing(RunIndex(settings.seed)))
        catalogue = Catalogue(transfer)
        population = take_sources(index, catalogue, names, settings.licenses, limit, progress)
        sample = index.input_count()
        stack.enter_context(output.locked(folder))
        output.check_output(folder, settings)  # Another run may have ended during the listing.
        earlier_stages = output.begin(folder, settings)
        earlier_columns = take_earlier_rows(index, catalogue, folder, bool(limit), declared)

        # Take each one through the stages.
        store, cluster = RenderStore(folder), stack.enter_context(closing(Cluster(address)))
        executor = Executor(stages, cluster, fetcher, folder)
        cache = stack.enter_context(closing(MeasurementCache(folder, executor)))
        flow = AssetFlow(stages, until, cache, store, settings.limits)
        with closing(executor):
            spent = asyncio.run(Scheduler(index, flow, executor, settings.licenses, progress).run())
        cache.save()

        # Publish. Rows that were not judged again keep the columns and stages of earlier runs.
        rows = FinalRows(index, settings.split, stages[0].name)
        seconds = {stage.name: round(spent.get(stage.name, 0.0), 3) for stage in stages}
        projection = None
        if limit:
            sampled = (row for row in rows if index.is_named(row.source_uri))
            # Triage is left out, because its time is spent on many threads at once.
            busiest = max(stages[1:], key=lambda stage: seconds[stage.name])
            workers = executor.resources[busiest.name].actors
            projection = Projection.of(sampled, sample, population, workers)
        columns = {key: it for key, it in earlier_columns.items() if key in index.stage_columns}
        columns |= declared
        extra = {key: it for key, it in columns.items() if key not in MANIFEST_SCHEMA.names}
        store.publish((row.to_dict() for row in rows), rows.members, cluster.run_all, extra)
        kept = [it for it in earlier_stages if it.name in index.stages - seconds.keys()]
        output.write_description(folder, settings, kept + explained, projection, seconds)
        cache.compact()
        cluster.try_on_every_node(fetcher.cache.clear)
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
