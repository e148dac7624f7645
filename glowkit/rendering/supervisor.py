"""Run jobs in a Blender child process, so that a crash, hang or blow-up costs only that job."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, overload

import psutil

from glowkit.errors import AssetError, GlowkitError
from glowkit.rendering.jobs import Inspection, InspectJob, RenderJob
from glowkit.rendering.limits import Limits

POLL_SECONDS = 0.1
STARTUP_SECONDS = 300
# Blender keeps some memory from every scene, and a new process costs about two seconds.
JOBS_PER_PROCESS = 100
GROWTH_BYTES_PER_PROCESS = 2**30


class Blender:
    """Starts its child when first needed, reuses it, and replaces it before it bloats."""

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
    def run(self, job: InspectJob | RenderJob) -> Inspection | None:
        if self._child and self._child.process.poll() is not None:
            self.close()  # It died while idle, which is no fault of this asset.
        child = self._child = self._child or _Child()
        try:
            answer = child.ask(job, self._limits)
        except BaseException:
            self.close()
            raise
        if child.is_worn():
            self.close()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        if self._child:
            self._child.stop()
            self._child = None


class _Child:
    def __init__(self) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix="glowkit-blender-"))
        self._log = self._scratch / "log.txt"
        self._connection, theirs = Pipe()
        # Cycles has its own thread count; these libraries would each take every core as well.
        single_threaded = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        with theirs, self._log.open("ab") as log:
            self.process = psutil.Popen(
                [sys.executable, "-P", "-m", "glowkit.rendering.blender", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | single_threaded | {"TMPDIR": str(self._scratch)},
            )
        self._job_count = 0
        try:
            self._receive(Limits(timeout_s=STARTUP_SECONDS))
        except AssetError as error:
            self.stop()
            raise GlowkitError(f"Blender did not start: {error.detail}") from error
        self._fresh_bytes = self._resident_bytes()

    def ask(self, job: InspectJob | RenderJob, limits: Limits) -> Any:
        self._job_count += 1
        self._log.write_bytes(b"")
        self._connection.send((job, limits))
        return self._receive(limits)

    def is_worn(self) -> bool:
        growth = self._resident_bytes() - self._fresh_bytes
        return self._job_count >= JOBS_PER_PROCESS or growth > GROWTH_BYTES_PER_PROCESS

    def stop(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        self._connection.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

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
        except (EOFError, OSError):
            code = self.process.wait()
            cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise AssetError("crashed", f"Blender died ({cause}). {last_words}".strip()) from None

    def _resident_bytes(self) -> int:
        try:
            return self.process.memory_info().rss
        except psutil.NoSuchProcess:
            return 0
