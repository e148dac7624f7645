"""Start a private Ray on this machine, or join a running one."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

import ray
from ray._private import node, ray_constants

from glowkit.errors import GlowkitError

_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray on loopback under Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Each Blender child has a memory limit, which blames the right asset.
    "RAY_memory_monitor_refresh_ms": "0",
}


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    if ray.is_initialized():
        yield
        return
    try:
        if address:
            _join(address)
        else:
            _start_local()
        yield
    finally:
        ray.shutdown()


def _join(address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise GlowkitError(f"cannot join Ray at {address}: {error}") from error


def _start_local() -> None:
    with (
        mock.patch.dict(os.environ, _LOCAL_ENVIRONMENT),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # The dashboard process starts even when it is switched off, and even with usage reports
        # off it asks the cloud metadata addresses where it is running. Ray has no option for it.
        mock.patch.object(node.Node, "start_api_server"),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # Detecting TPUs asks a metadata address too.
            object_store_memory=128 * 2**20,  # Images travel as files.
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
