"""The processes, devices and folder that a run works with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import DistributedType, send_to_device
from filelock import FileLock, Timeout
from torch.utils.data import DataLoader, Dataset

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.training.settings import Machine

SCRATCH_FOLDER = "training"  # It holds the files that only resuming needs.


class TrainContext:
    def __init__(self, folder: Path, machine: Machine, progress: bool) -> None:
        self.folder, self.machine = folder, machine
        self.scratch = folder / SCRATCH_FOLDER
        self.accelerator = Accelerator(
            cpu=not torch.cuda.is_available(),
            mixed_precision="no",  # `autocast` below covers the frozen networks too.
            kwargs_handlers=[
                # The reference branch's last layers feed nothing.
                DistributedDataParallelKwargs(find_unused_parameters=True),
                # The others wait while one process downloads Paint or writes a checkpoint.
                InitProcessGroupKwargs(backend=None, timeout=timedelta(hours=2)),
            ],
        )
        if self.accelerator.distributed_type in (DistributedType.FSDP, DistributedType.DEEPSPEED):
            raise GlowkitError("launch without FSDP or DeepSpeed, and shard with parallel=fsdp")
        self.device: torch.device = self.accelerator.device
        self.rank: int = self.accelerator.process_index
        self.process_count: int = self.accelerator.num_processes
        self.is_main = self.rank == 0
        self.shows_progress = progress and self.is_main
        has_bf16 = self.device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        is_bf16 = machine.precision == "bf16" or (machine.precision == "auto" and has_bf16)
        self.precision = torch.bfloat16 if is_bf16 else torch.float32

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.precision == torch.bfloat16)

    def wait(self) -> None:
        self.accelerator.wait_for_everyone()

    def load(self, examples: Dataset[Any], **order: Any) -> Iterator[Any]:
        """Yields batches on the device. The loader's workers prepare them ahead."""
        is_gpu = self.device.type == "cuda"
        loader = DataLoader(examples, num_workers=self.machine.workers, pin_memory=is_gpu, **order)
        try:
            for batch in loader:
                yield send_to_device(batch, self.device, non_blocking=is_gpu)
        except (GlowkitError, OSError) as error:
            # torch raises a worker's error again, with the whole traceback as its message.
            _, is_relayed, message = str(error).rpartition(f"{type(error).__name__}: ")
            if not is_relayed:
                raise
            raise GlowkitError(message.strip()) from error

    @contextmanager
    def claimed(self) -> Iterator[Self]:
        """Locks the folder against other runs."""
        with ExitStack() as held:
            if self.is_main:
                try:
                    held.enter_context(FileLock(self.scratch / ".lock", blocking=False))
                except Timeout:
                    raise GlowkitError(f"another run is training into {self.folder}") from None
                for folder in (self.folder, self.scratch):
                    files.remove_partials(str(folder))
            self.wait()
            yield self
