"""One of two training processes. It lists the examples that it is given."""

import os
import sys
from pathlib import Path

import torch
from support.training_tools import train_briefly

from glowkit.training.emissiongen.unet_task import EmissionTask

data, out, rank = sys.argv[1], Path(sys.argv[2]), int(os.environ["RANK"])
# Through a file, since torchrun's store would listen beyond loopback.
torch.distributed.init_process_group("gloo", f"file://{out}/meeting", rank=rank, world_size=2)
losses = EmissionTask.losses


def listing(task, network, batch):
    with (out / f"seen-by-{rank}").open("a") as file:
        print(type(network).__name__, float(batch["noise"].sum()), file=file)
    return losses(task, network, batch)


EmissionTask.losses = listing
train_briefly(data, out / "ddp", cycle_steps=4)
for steps in (2, 4):
    train_briefly(
        data,
        out / "fsdp",
        parallel="fsdp",
        gradient_checkpointing=True,
        validate_every=3,
        steps=steps,
        cycle_steps=4,
    )
torch.distributed.destroy_process_group()
