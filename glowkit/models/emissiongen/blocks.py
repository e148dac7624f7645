"""The transformer blocks of the reference branch and of the generator."""

from dataclasses import dataclass
from typing import Any

import torch
from diffusers.models.attention import FeedForward
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from glowkit.models.config import Architecture

MATERIAL_COUNT = 2
Memory = tuple[Tensor, ...]  # Keys, then values: each (batch, head, token, channel).


class Block(nn.Module):
    """What both branches share. A block takes and gives (image, channel, height, width)."""

    def __init__(self, width: int, shape: Architecture) -> None:
        super().__init__()
        self.norm_in = nn.GroupNorm(shape.norm_groups, width, eps=1e-6)
        self.project_in = nn.Linear(width, width)
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width) for _ in range(3))
        self.text = Attention(width, shape.head_size, shape.context_width)
        self.feed_forward = FeedForward(width)
        self.project_out = nn.Linear(width, width)

    def _enter(self, images: Tensor) -> Tensor:
        return self.project_in(self.norm_in(images).flatten(2).transpose(1, 2))

    def _leave(self, tokens: Tensor, images: Tensor) -> Tensor:
        tokens = self.project_out(tokens + self.feed_forward(self.norm3(tokens)))
        return images + tokens.view(len(images), *images.shape[2:], -1).permute(0, 3, 1, 2)


class ReferenceBlock(Block):
    """Stable Diffusion's block. It also gives the features that the generator attends to."""

    def __init__(self, width: int, shape: Architecture) -> None:
        super().__init__(width, shape)
        self.own = Attention(width, shape.head_size)

    def forward(self, images: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self._enter(images)
        features = self.norm1(tokens)
        tokens = tokens + self.own(features)
        read = self.text(self.norm2(tokens).flatten(0, 1)[None], self.text.memorise(text[None]))
        return self._leave(tokens + read.view_as(tokens), images), features


@dataclass
class BlockContext:
    """What one generator block attends to."""

    text: Tensor  # (material, token, channel)
    dino: Tensor  # (batch, token, channel)
    reference: Tensor | None  # (batch, token, channel)
    turns: dict[int, Tensor]  # by tokens in an image: (batch * material, 1, view * token, ...)
    reference_scale: Tensor | float
    multiview_scale: Tensor | float
    # Filled on first use where it is given, so that sampling projects each context once.
    memories: dict[str, Memory] | None = None


class GeneratorBlock(Block):
    """Its images are ordered by sample, then material, then view."""

    def __init__(self, width: int, shape: Architecture) -> None:
        super().__init__(width, shape)
        self.own = nn.ModuleList(Attention(width, shape.head_size) for _ in range(MATERIAL_COUNT))
        self.reference = SharedAttention(width, shape.head_size, MATERIAL_COUNT)
        self.multiview = Attention(width, shape.head_size)
        self.dino = Attention(width, shape.head_size, shape.context_width)

    def forward(self, images: Tensor, context: BlockContext) -> tuple[Tensor, None]:
        return self._attend(images, context, context.memories or self._memorise(context)), None

    def compile(self, **options: Any) -> None:
        """All but the projection of its context, which only the first step of sampling does."""
        self._attend = torch.compile(self._attend, **options)  # type: ignore[method-assign]

    def _attend(self, images: Tensor, context: BlockContext, memories: dict[str, Memory]) -> Tensor:
        # (batch, material, view, token, channel)
        tokens = self._enter(images).unflatten(0, (len(context.dino), MATERIAL_COUNT, -1))
        shape = tokens.shape

        normed = self.norm1(tokens)
        own = [attention(normed[:, at].flatten(0, 1)) for at, attention in enumerate(self.own)]
        tokens = tokens + torch.stack([part.view_as(normed[:, 0]) for part in own], dim=1)
        if "reference" in memories:
            read = self.reference(normed[:, 0].flatten(1, 2), memories["reference"])
            tokens = tokens + context.reference_scale * torch.stack(read, dim=1).view(shape)
        if shape[2] > 1:
            views = normed.flatten(2, 3).flatten(0, 1)
            across = self.multiview(views, turns=context.turns[shape[3]])
            tokens = tokens + context.multiview_scale * across.view(shape)

        normed = self.norm2(tokens)
        text = self.text(normed.flatten(2, 3).flatten(0, 1), memories["text"])
        dino = self.dino(normed.flatten(1, 3), memories["dino"])
        return self._leave(tokens + text.view(shape) + dino.view(shape), images)

    def _memorise(self, context: BlockContext) -> dict[str, Memory]:
        memories = {} if context.memories is None else context.memories
        text = self.text.memorise(context.text)
        memories["text"] = tuple(part.repeat(len(context.dino), 1, 1, 1) for part in text)
        memories["dino"] = self.dino.memorise(context.dino)
        if context.reference is not None:
            memories["reference"] = self.reference.memorise(context.reference)
        return memories


class Attention(nn.Module):
    """Tokens are (batch, token, channel)."""

    def __init__(self, width: int, head_size: int, context_width: int | None = None) -> None:
        super().__init__()
        self.head_size = head_size
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(context_width or width, width, bias=False)
        self.value = nn.Linear(context_width or width, width, bias=False)
        self.out = nn.Linear(width, width)

    def memorise(self, context: Tensor) -> Memory:
        return tuple(split_heads(part(context), self.head_size) for part in (self.key, self.value))

    def forward(
        self, tokens: Tensor, memory: Memory | None = None, turns: Tensor | None = None
    ) -> Tensor:
        """Among the tokens themselves, unless `memory` is given."""
        queries = split_heads(self.query(tokens), self.head_size)
        keys, values = memory or self.memorise(tokens)
        if turns is not None:
            queries, keys = rotate(queries, turns), rotate(keys, turns)
        return self.out(attend(queries, keys, values))


class SharedAttention(nn.Module):
    """One attention map serves every material; each has its own values and output."""

    def __init__(self, width: int, head_size: int, materials: int) -> None:
        super().__init__()
        self.head_size = head_size
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.values = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(materials))
        self.outs = nn.ModuleList(nn.Linear(width, width) for _ in range(materials))

    def memorise(self, context: Tensor) -> Memory:
        return tuple(
            split_heads(part(context), self.head_size) for part in (self.key, *self.values)
        )

    def forward(self, tokens: Tensor, memory: Memory) -> list[Tensor]:
        queries = split_heads(self.query(tokens), self.head_size)
        keys, *values = memory
        # A call for each, because the fused kernels want values no wider than keys.
        return [out(attend(queries, keys, own)) for out, own in zip(self.outs, values, strict=True)]


def split_heads(tokens: Tensor, head_size: int) -> Tensor:
    return tokens.unflatten(-1, (-1, head_size)).transpose(1, 2)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)


def rope_angles(voxels: Tensor, head_size: int) -> Tensor:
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
