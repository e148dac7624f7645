"""The child process: it answers jobs from `rendering.supervisor` until its parent exits."""

import ctypes
import signal
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import Limits
from glowkit.rendering.blender.export import export_glb
from glowkit.rendering.blender.load.inspection import inspect_asset
from glowkit.rendering.blender.render.renderer import render_asset
from glowkit.rendering.jobs import ConvertJob, InspectJob, Job

PR_SET_PDEATHSIG = 1


def answer(job: Job, limits: Limits) -> object:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            if isinstance(job, InspectJob):
                return inspect_asset(job.asset, limits, Path(scratch))
            if isinstance(job, ConvertJob):
                return export_glb(job, limits, Path(scratch))
            render_asset(job, limits, Path(scratch))
            return None
    except (AssetError, GlowkitError) as error:
        return error
    except MemoryError:
        return AssetError("out_of_memory", "Blender could not allocate memory")
    except Exception as error:
        return AssetError("crashed", repr(error))


def serve(connection: Connection) -> None:
    if sys.platform == "linux":
        # Die with the parent. A busy or hung child would not notice that the pipe has closed.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    connection.send("ready")
    while True:
        connection.send(answer(*connection.recv()))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
