"""3D rotary positions: tokens that show the same place on the mesh attend to each other."""

import torch
from torch import Tensor

VOXELS_PER_TOKEN = 8


def voxel_indices(position: Tensor, grid: int) -> Tensor:
    """The voxel that each of grid x grid tokens shows.

    (..., 3, height, width) position maps on white become (..., grid * grid, 3). The arithmetic is
    in half precision, as Paint's is: in single precision a few indices move by one.
    """
    cells = position.half().unflatten(-1, (grid, -1)).unflatten(-3, (grid, -1))
    on_object = (cells != 1).all(dim=-5, keepdim=True)
    count = on_object.sum(dim=(-3, -1))
    # With no dtype, a GPU's autocast would sum in single precision.
    total = (cells * on_object).sum(dim=(-3, -1), dtype=torch.float16)
    mean = total / count.clamp(min=1)
    is_covered = count >= cells.shape[-3] * cells.shape[-1] // 16
    indices = (mean * is_covered * (VOXELS_PER_TOKEN * grid - 1)).round()
    return indices.flatten(-2).transpose(-1, -2).to(torch.int16)


def rotary_turns(voxels: Tensor, head_size: int) -> Tensor:
    """(..., 3) voxel indices to (..., head_size / 2, 2) cosines and sines."""
    pairs = [head_size * 3 // 16, head_size * 3 // 16, head_size // 8]
    angles = torch.cat(
        [
            voxels[..., axis, None] * 10000 ** -(torch.arange(count, device=voxels.device) / count)
            for axis, count in enumerate(pairs)
        ],
        dim=-1,
    )
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def rotate(heads: Tensor, turns: Tensor) -> Tensor:
    """Turn each adjacent pair of channels, in single precision."""
    # Not as complex numbers, for which the compiler writes no kernels.
    (first, second), (cos, sin) = heads.unflatten(-1, (-1, 2)).unbind(-1), turns.unbind(-1)
    turned = torch.addcmul(first * cos, second, -sin), torch.addcmul(first * sin, second, cos)
    return torch.stack([part.to(heads.dtype) for part in turned], dim=-1).flatten(-2)
