"""Run jobs in a Blender child process, so a crash, hang or memory overrun fails only one job."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, overload

import psutil

from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import Limits
from glowkit.rendering.jobs import Conversion, ConvertJob, Inspection, InspectJob, Job, RenderJob

POLL_SECONDS = 0.1
STARTUP_SECONDS = 300
# Blender keeps some memory from every scene, and a new process costs about two seconds.
JOBS_PER_PROCESS = 100
GROWTH_BYTES_PER_PROCESS = 2**30
# Removes the folder $0 when its stdin gets a line or closes, so it works even after `kill -9`.
# The subshell is a grandchild, so it survives when Ray kills an actor's children.
CLEANUP_SCRIPT = '(read -r line; rm -rf -- "$0"); exit'


class Blender:
    """Starts a child process on first use, reuses it, and restarts it before it grows too large."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._child: _Child | None = None

    @property
    def pid(self) -> int | None:
        return self._child.process.pid if self._child else None

    @overload
    def run(self, job: InspectJob) -> Inspection: ...
    @overload
    def run(self, job: RenderJob) -> None: ...
    @overload
    def run(self, job: ConvertJob) -> Conversion: ...
    def run(self, job: Job) -> Any:
        try:
            answer = self._ask(job)
        except BaseException:
            self.close()
            raise
        if self._child and self._child.needs_restart():
            self.close()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None

    def _ask(self, job: Job) -> Any:
        if self._child:
            try:
                return self._child.ask(job, self._limits)
            except ConnectionError:
                self.close()  # The child died while idle, which is no fault of this asset.
        self._child = _Child()
        try:
            return self._child.ask(job, self._limits)
        except ConnectionError:
            raise self._child.crash() from None


class _Child:
    def __init__(self) -> None:
        scratch = tempfile.mkdtemp(prefix="glowkit-blender-")
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", CLEANUP_SCRIPT, scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C
        )
        assert self._cleaner.stdin
        self._log = Path(scratch, "log.txt")
        self._connection, theirs = Pipe()
        # Cycles has its own thread count; these libraries would each take every core as well.
        single_threaded = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        with theirs, self._log.open("ab") as log:
            self.process = psutil.Popen(
                [sys.executable, "-P", "-m", "glowkit.rendering.blender", str(theirs.fileno())],
                # Blender also holds the cleaner's stdin, so the folder stays until Blender exits.
                pass_fds=[theirs.fileno(), self._cleaner.stdin.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | single_threaded | {"TMPDIR": scratch},
            )
        self._job_count = 0
        try:
            self._receive(Limits(timeout_s=STARTUP_SECONDS))
        except BaseException as error:
            self.stop()
            if isinstance(error, AssetError):
                raise GlowkitError(f"Blender did not start: {error.detail}") from error
            raise
        self._fresh_bytes = self._resident_bytes()

    def ask(self, job: Job, limits: Limits) -> Any:
        """Raises ConnectionError if the child died before it read the job."""
        self._job_count += 1
        self._log.write_bytes(b"")
        self._connection.send((job, limits))
        return self._receive(limits)

    def needs_restart(self) -> bool:
        growth = self._resident_bytes() - self._fresh_bytes
        return self._job_count >= JOBS_PER_PROCESS or growth > GROWTH_BYTES_PER_PROCESS

    def stop(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        self._connection.close()
        self._cleaner.communicate(b"\n")

    def crash(self) -> AssetError:
        code = self.process.wait()
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        last_line = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        return AssetError("crashed", f"Blender died ({cause}). {last_line[:500]}".strip())

    def _receive(self, limits: Limits) -> Any:
        deadline = time.monotonic() + limits.timeout_s
        while not self._connection.poll(min(POLL_SECONDS, limits.timeout_s)):
            if (used := self._resident_bytes()) > limits.memory_gb * 1e9:
                detail = f"used {used / 1e9:.1f} GB, over limits.memory_gb = {limits.memory_gb:g}"
                raise AssetError("out_of_memory", f"Blender {detail}")
            if time.monotonic() > deadline:
                raise AssetError("timeout", f"ran past limits.timeout_s = {limits.timeout_s:g}")
        try:
            return self._connection.recv()
        except ConnectionError:
            raise  # The socket was reset, so the child died without reading the job.
        except (EOFError, OSError):
            raise self.crash() from None

    def _resident_bytes(self) -> int:
        try:
            return self.process.memory_info().rss
        except psutil.NoSuchProcess:
            return 0
