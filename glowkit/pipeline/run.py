"""`curate`: from sources to a published dataset."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from glowkit.curation_stages.verdicts import STAGES, Stage
from glowkit.errors import GlowkitError
from glowkit.formats.asset_file import AssetFile
from glowkit.manifests.dataset import Dataset, open_dataset
from glowkit.manifests.rows import Row
from glowkit.manifests.store import RenderStore
from glowkit.pipeline import output
from glowkit.pipeline.cache import MeasurementCache
from glowkit.pipeline.cluster import ray_session
from glowkit.pipeline.examiner import Examiner
from glowkit.pipeline.manifest import complete_manifest
from glowkit.pipeline.settings import CurationSettings
from glowkit.pipeline.sources import Source, list_sources, sample
from glowkit.pipeline.workers import Workers

# Enough to keep every stage busy, and few enough that assets finish in about the order they start.
ASSETS_IN_FLIGHT_PER_WORKER = 4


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
    """Takes asset files, and folders of them, through the five stages into the dataset `out`.

    Running it again on the same `out` adds to that dataset, and repeats no finished render.
    `until` stops after a stage, `limit` takes a seeded sample of the sources, and `address`
    names a running Ray cluster to use in place of a local one.
    """
    settings = CurationSettings.check(settings or {})
    if until not in (None, *STAGES):
        raise GlowkitError(f"until must be one of {', '.join(STAGES)}, not {until!r}")
    if limit is not None and limit < 1:
        raise GlowkitError(f"limit must be 1 or more, not {limit}")
    inputs = list_sources([sources] if isinstance(sources, str | Path) else sources)
    # Shuffled even without a limit, since the time left is estimated from the assets so far.
    inputs = sample(inputs, limit or len(inputs), settings.seed)
    folder = Path(out).expanduser().absolute()

    with output.claim(folder, settings):
        store = RenderStore(folder)
        inputs += _earlier_inputs(store.published_rows, inputs)
        with ray_session(address), closing(Workers(settings, len(inputs))) as workers:
            examiner = Examiner(settings, until, workers, store, MeasurementCache(folder))
            in_flight = ASSETS_IN_FLIGHT_PER_WORKER * workers.count
            rows = _run_in_thread(_examine_all(examiner, inputs, in_flight, progress))
        store.publish(complete_manifest(rows, store.published_rows, settings.split))
        output.write_description(folder, settings)
    return open_dataset(folder)


def _earlier_inputs(rows: Sequence[Row], inputs: Sequence[Source]) -> list[Source]:
    """They are judged again, so that one set of thresholds holds for the whole dataset.

    A row whose file has gone is left as it is.
    """
    named = {source.uri for source in inputs}
    files = (AssetFile(Path(row["source_uri"]), Path(row["source_root"])) for row in rows)
    return [Source(file) for file in files if str(file.path) not in named and file.path.exists()]


async def _examine_all(
    examiner: Examiner, inputs: Sequence[Source], in_flight: int, progress: bool
) -> list[Row]:
    rows: list[Row] = []
    statuses: Counter[str] = Counter()
    waiting = iter(inputs)

    async def examine_in_turn() -> None:
        for source in waiting:
            rows.append(await examiner.examine(source))
            statuses[rows[-1]["status"]] += 1
            bar.set_postfix(statuses, refresh=False)
            bar.update()

    with tqdm(
        total=len(inputs), desc="curating", unit="asset", smoothing=0, disable=not progress
    ) as bar:
        await asyncio.gather(*(examine_in_turn() for _ in range(in_flight)))
    return rows


def _run_in_thread(work: Coroutine[Any, Any, list[Row]]) -> list[Row]:
    """A notebook's own event loop already has the calling thread."""
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Task[list[Row]]]] = Future()

    async def main() -> list[Row]:
        task = asyncio.create_task(work)
        started.set_result((asyncio.get_running_loop(), task))
        return await task

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, main())
        try:
            return outcome.result()
        except KeyboardInterrupt:
            loop, task = started.result()
            loop.call_soon_threadsafe(task.cancel)
            raise
