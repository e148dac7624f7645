"""One asset's way through the stages: in each step they measure, record and judge."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import Limits
from glowkit.curation_stages.candidate import Candidate, Source
from glowkit.curation_stages.stage import Measurement, Rejection, Stage, Task
from glowkit.manifests.writer import RenderStore
from glowkit.pipeline.cache import MeasurementCache

# A stage whose code has raised on this many assets, and judged none, is taken to be broken.
MOST_STAGE_ERRORS = 20


class _Step(NamedTuple):
    """The tasks of one step, each with its stage's name."""

    owner: str  # the first stage that takes part, to which a failure is put down
    measuring: list[tuple[str, Task]]
    judging: list[tuple[str, Task]]


class AssetFlow:
    def __init__(
        self,
        stages: Sequence[Stage],
        until: str | None,
        cache: MeasurementCache,
        renders: RenderStore,
        limits: Limits,
    ) -> None:
        self._cache, self._renders, self._limits = cache, renders, limits
        names = [stage.name for stage in stages]
        self._last_stage = until or names[-1]
        self._accepts = self._last_stage == names[-1]
        self._steps = _steps(stages, names[: names.index(self._last_stage) + 1])
        self._judged: set[str] = set()
        self._stage_errors: Counter[str] = Counter()
        self._latest_errors: dict[str, str] = {}

    async def triage(self, sources: Sequence[Source]) -> list[Candidate]:
        """Takes a batch through the first step. Those that have no status yet need `complete`."""
        assets = [Candidate(source, self._renders) for source in sources]
        await self._run(self._steps[0], assets)
        return assets

    async def complete(self, asset: Candidate) -> None:
        """Takes an asset through the other steps. Duplicates and splits are settled later."""
        for step in self._steps[1:]:
            await self._run(step, [asset])
        if not asset.row.status:
            asset.row.end("accepted" if self._accepts else "pending", self._last_stage)

    def refuse_broken_stages(self, least_errors: int = 1) -> None:
        """Stops the run before a bug in a user's stage turns every asset into a failed row."""
        for stage, count in self._stage_errors.items():
            if count >= least_errors and stage not in self._judged:
                error = self._latest_errors[stage]
                raise GlowkitError(f"the stage {stage} failed on every asset: {error}")

    async def _run(self, step: _Step, assets: list[Candidate]) -> None:
        for stage, task in step.measuring:
            if task.measure:
                await self._measure(step, stage, task, assets)
            for asset in assets:
                if task.record and not asset.row.status:
                    try:
                        task.record(asset)
                    except AssetError as error:
                        self._end(asset, step, stage, error)
        for asset in assets:
            if not asset.row.status:
                self._judge(step, asset)

    async def _measure(self, step: _Step, stage: str, task: Task, assets: list[Candidate]) -> None:
        assert task.measure
        asked: dict[Candidate, Measurement] = {}
        for asset in assets:
            try:
                if not asset.row.status:
                    asked[asset] = task.measure(asset)
            except (Rejection, AssetError) as verdict:
                self._end(asset, step, stage, verdict)
        if not asked:
            return
        measurements = [*asked.values()]
        outcomes = await self._cache.outcomes(measurements[0].stage or stage, measurements)
        for (asset, measurement), outcome in zip(asked.items(), outcomes, strict=True):
            # The time counts whichever run spent it, so that a resumed run reports the same.
            asset.add_time(stage, 0 if measurement.is_paid_for else outcome.seconds)
            try:
                asset.add_result(outcome.unwrap(measurement.result))
            except AssetError as error:
                self._end(asset, step, stage, error)

    def _judge(self, step: _Step, asset: Candidate) -> None:
        stage = step.owner
        try:
            for stage, task in step.judging:
                assert task.judge
                task.judge(asset)
                self._judged.add(stage)
            # Last, so that an asset that is both too large and unfit gets a verdict.
            if asset.summary:
                self._limits.enforce("triangles", asset.summary.triangle_count)
        except (Rejection, AssetError) as verdict:
            self._end(asset, step, stage, verdict)

    def _end(self, asset: Candidate, step: _Step, stage: str, why: Rejection | AssetError) -> None:
        if isinstance(why, Rejection):
            asset.row.end("rejected", stage, why.reason, why.detail)
            self._judged.add(stage)
            return
        asset.row.end("failed", step.owner, why.reason, why.detail)
        if why.reason == "stage_error":
            self._stage_errors[stage] += 1
            self._latest_errors[stage] = why.detail
            self.refuse_broken_stages(MOST_STAGE_ERRORS)


def _steps(stages: Sequence[Stage], judges: Sequence[str]) -> list[_Step]:
    """Stages that are not among `judges` still measure in the steps that those share with them."""
    groups = defaultdict(list)
    for turn, stage in enumerate(stages):
        for task in stage.tasks():
            groups[task.step, 0 if task.step.is_shared else turn].append((stage.name, task))
    return [
        _Step(
            owner=tasks[0][0],
            # A stage that only records reads what the others have measured, so it comes after.
            measuring=sorted(tasks, key=lambda pair: pair[1].measure is None),
            judging=[(name, task) for name, task in tasks if task.judge and name in judges],
        )
        for _, tasks in sorted(groups.items())
        if tasks[0][0] in judges
    ]
