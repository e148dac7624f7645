"""A process that outlives the driver just long enough to end its local Ray.

After a kill -9 of the driver, Ray's agents spend minutes trying to report it.
"""

import sys
from contextlib import suppress

import psutil

MARK_VARIABLE = "GLOWKIT_RAY"


def reap(mark: str) -> None:
    """Kills the Ray processes whose environment has `mark`. Blender dies with its parent."""
    while victims := [process for process in psutil.process_iter() if _is_marked(process, mark)]:
        for process in victims:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(victims, timeout=0.1)


def _is_marked(process: psutil.Process, mark: str) -> bool:
    try:
        # The shell is the one that removes Blender's scratch folder.
        return process.environ().get(MARK_VARIABLE) == mark and process.cmdline()[:1] != ["/bin/sh"]
    except psutil.Error:
        return False


if __name__ == "__main__":
    sys.stdin.read(1)  # Returns when the driver writes, or dies.
    reap(sys.argv[1])
