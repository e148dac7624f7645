"""All that a run needs to go on, in one file, whatever the number of processes that wrote it."""

from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor

from glowkit.models.checkpoints import read_config, save_tensors


def whole(tensor: Tensor) -> Tensor:
    """Every process must call this on a sharded tensor."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def gathered(tensors: dict[str, Tensor], is_main: bool) -> dict[str, Tensor]:
    """In the main process's memory, one at a time, so that no device holds them all."""
    joined = ((name, whole(tensor.detach())) for name, tensor in tensors.items())
    return {name: tensor.cpu() for name, tensor in joined if is_main}


def saved_step(path: Path) -> int:
    return read_config(path)["step"] if path.exists() else 0


def moments(
    optimiser: torch.optim.Optimizer, trained: dict[str, nn.Parameter]
) -> dict[str, Tensor]:
    return {
        f"{kind}/{name}": value
        for name, weight in trained.items()
        for kind, value in optimiser.state.get(weight, {}).items()
    }


def save_state(
    path: Path, weights: dict[str, Tensor], moments: dict[str, Tensor], **config: Any
) -> None:
    named = {f"weights/{name}": tensor for name, tensor in weights.items()}
    save_tensors(path, named | moments, config)


def restore_weights(path: Path, network: nn.Module) -> None:
    with safe_open(path, "pt") as file:
        network.load_state_dict(
            {name: file.get_tensor(f"weights/{name}") for name in network.state_dict()}
        )


def restore_moments(
    path: Path, optimiser: torch.optim.Optimizer, trained: dict[str, nn.Parameter]
) -> None:
    with safe_open(path, "pt") as file:
        for key in file.offset_keys():
            kind, name = key.split("/")
            if kind != "weights":
                weight = trained[name]
                value = file.get_tensor(key).to(weight.device, copy=True)
                if isinstance(weight, DTensor) and kind != "step":
                    mesh, placements = weight.device_mesh, weight.placements
                    value = distribute_tensor(value, mesh, placements, src_data_rank=None)
                optimiser.state[weight][kind] = value
