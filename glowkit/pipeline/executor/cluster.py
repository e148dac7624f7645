"""Start a private Ray on this machine, or join a running one."""

import logging
import os
import subprocess
import sys
import uuid
from collections.abc import Callable
from functools import cached_property
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from glowkit.core.errors import GlowkitError
from glowkit.curation_stages.stage import ClusterSize
from glowkit.pipeline.executor import reaper

_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray retitles its processes, which would otherwise overwrite the mark that the reaper reads.
    "SPT_NOENV": "1",
    # Despite its name, this keeps Ray on loopback under Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Each Blender child has a memory limit, which blames the right asset.
    "RAY_memory_monitor_refresh_ms": "0",
}


class Cluster:
    """Ray is started on first use, so a run with nothing left to do never waits for it."""

    def __init__(self, address: str | None) -> None:
        self._address = address
        self._is_ours = False
        self._reaper: subprocess.Popen[bytes] | None = None

    @cached_property
    def size(self) -> ClusterSize:
        if not ray.is_initialized():
            self._is_ours = True
            if self._address:
                _join(self._address)
            else:
                mark = uuid.uuid4().hex
                command = [sys.executable, "-P", reaper.__file__, mark]
                # In a session of its own, out of reach of Ctrl-C.
                self._reaper = subprocess.Popen(
                    command, stdin=subprocess.PIPE, start_new_session=True
                )
                _start_local(mark)
        found = ray.cluster_resources()
        cores, gpus, memory = (found.get(name, 0) for name in ("CPU", "GPU", "memory"))
        return ClusterSize(max(int(cores), 1), int(gpus), memory)

    @property
    def may_grow(self) -> bool:
        """Whether it is someone else's cluster, which an autoscaler may enlarge."""
        return not self._reaper

    @property
    def is_started(self) -> bool:
        return "size" in vars(self)

    def run_all(self, jobs: list[Callable[[], None]]) -> None:
        if jobs and self.size:
            try:
                ray.get([_run.remote(job) for job in jobs])
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", None) or type(error).__name__
                raise GlowkitError(f"cannot publish the shards: {cause}") from None

    def try_on_every_node(self, job: Callable[[], None]) -> None:
        """Nodes that do not answer are passed over, so nothing may depend on the job."""
        if self.is_started:
            nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
            places = (NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes)
            jobs = [_run.options(num_cpus=0, scheduling_strategy=at).remote(job) for at in places]
            ray.wait(jobs, num_returns=len(jobs), timeout=30)

    def close(self) -> None:
        if self._is_ours:
            ray.shutdown()
        if self._reaper:
            self._reaper.communicate(b"\n")


@ray.remote
def _run(job: Callable[[], None]) -> None:
    job()


def _join(address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise GlowkitError(f"cannot join Ray at {address}: {error}") from error


def _start_local(mark: str) -> None:
    with (
        mock.patch.dict(os.environ, _LOCAL_ENVIRONMENT | {reaper.MARK_VARIABLE: mark}),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # The dashboard process starts even when it is switched off, and even with usage reports
        # off it asks the cloud metadata addresses where it is running. Ray has no option for it,
        # so pyproject.toml allows only the releases in which this patch has been tested.
        mock.patch.object(Node, "start_api_server"),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # Detecting TPUs asks a metadata address too.
            object_store_memory=128 * 2**20,  # Images travel as files.
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
