"""The transformer blocks of the reference branch and of the generator, and their attention.

Blocks take and return (image, channel, height, width). Attention works on (batch, token, channel).
"""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from diffusers.models.attention import FeedForward
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from glowkit.models.config import Architecture

MATERIAL_COUNT = 2
KeysValues = tuple[Annotated[Tensor, "batch head token channel"], ...]


class Attention(nn.Module):
    """Multi-head attention whose keys and values can be projected once and cached."""

    def __init__(self, width: int, head_size: int, context_width: int | None = None) -> None:
        super().__init__()
        self.head_size = head_size
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(context_width or width, width, bias=False)
        self.value = nn.Linear(context_width or width, width, bias=False)
        self.out = nn.Linear(width, width)

    def keys_values(self, context: Tensor) -> KeysValues:
        return tuple(split_heads(part(context), self.head_size) for part in (self.key, self.value))

    def forward(
        self, tokens: Tensor, cached: KeysValues | None = None, rope: Tensor | None = None
    ) -> Tensor:
        """Self-attention, unless the keys and values of a context are given."""
        queries = split_heads(self.query(tokens), self.head_size)
        keys, values = cached or self.keys_values(tokens)
        if rope is not None:
            queries, keys = apply_rope(queries, rope), apply_rope(keys, rope)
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

    def keys_values(self, context: Tensor) -> KeysValues:
        return tuple(
            split_heads(part(context), self.head_size) for part in (self.key, *self.values)
        )

    def forward(self, tokens: Tensor, cached: KeysValues) -> list[Tensor]:
        queries = split_heads(self.query(tokens), self.head_size)
        keys, *values = cached
        # Each material has its own call, because fused kernels need values no wider than keys.
        return [out(attend(queries, keys, own)) for out, own in zip(self.outs, values, strict=True)]


class Block(nn.Module):
    """The layers that the blocks of both branches share."""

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
    """Stable Diffusion's block. It also returns the features that the generator attends to."""

    def __init__(self, width: int, shape: Architecture) -> None:
        super().__init__(width, shape)
        self.own = Attention(width, shape.head_size)

    def forward(self, images: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self._enter(images)
        features = self.norm1(tokens)
        tokens = tokens + self.own(features)
        read = self.text(self.norm2(tokens).flatten(0, 1)[None], self.text.keys_values(text[None]))
        return self._leave(tokens + read.view_as(tokens), images), features


@dataclass
class BlockContext:
    """What one generator block attends to."""

    text: Annotated[Tensor, "material token channel"]
    dino: Annotated[Tensor, "batch token channel"]
    reference: Annotated[Tensor, "batch token channel"] | None
    # Each level's RoPE, keyed by the number of tokens in one of its images.
    rope: dict[int, Annotated[Tensor, "batch*material 1 view*token pair 2"]]
    reference_scale: Tensor | float
    multiview_scale: Tensor | float
    # Sampling passes an empty cache, so that the context is projected only in the first step.
    kv_cache: dict[str, KeysValues] | None = None


class GeneratorBlock(Block):
    """Paint's block. Its images are ordered by example, then material, then view."""

    def __init__(self, width: int, shape: Architecture) -> None:
        super().__init__(width, shape)
        self.own = nn.ModuleList(Attention(width, shape.head_size) for _ in range(MATERIAL_COUNT))
        self.reference = SharedAttention(width, shape.head_size, MATERIAL_COUNT)
        self.multiview = Attention(width, shape.head_size)
        self.dino = Attention(width, shape.head_size, shape.context_width)

    def forward(self, images: Tensor, context: BlockContext) -> tuple[Tensor, None]:
        return self._attend(
            images, context, context.kv_cache or self._project_context(context)
        ), None

    def compile(self, **options: Any) -> None:
        """Leaves out the projection of the context, which sampling does only once."""
        self._attend = torch.compile(self._attend, **options)  # type: ignore[method-assign]

    def _attend(
        self, images: Tensor, context: BlockContext, kv_cache: dict[str, KeysValues]
    ) -> Tensor:
        # (batch, material, view, token, channel)
        tokens = self._enter(images).unflatten(0, (len(context.dino), MATERIAL_COUNT, -1))
        shape = tokens.shape

        normed = self.norm1(tokens)
        own = [attention(normed[:, at].flatten(0, 1)) for at, attention in enumerate(self.own)]
        tokens = tokens + torch.stack([part.view_as(normed[:, 0]) for part in own], dim=1)
        if "reference" in kv_cache:
            read = self.reference(normed[:, 0].flatten(1, 2), kv_cache["reference"])
            tokens = tokens + context.reference_scale * torch.stack(read, dim=1).view(shape)
        if shape[2] > 1:
            views = normed.flatten(2, 3).flatten(0, 1)
            across = self.multiview(views, rope=context.rope[shape[3]])
            tokens = tokens + context.multiview_scale * across.view(shape)

        normed = self.norm2(tokens)
        text = self.text(normed.flatten(2, 3).flatten(0, 1), kv_cache["text"])
        dino = self.dino(normed.flatten(1, 3), kv_cache["dino"])
        return self._leave(tokens + text.view(shape) + dino.view(shape), images)

    def _project_context(self, context: BlockContext) -> dict[str, KeysValues]:
        kv_cache = {} if context.kv_cache is None else context.kv_cache
        text = self.text.keys_values(context.text)
        kv_cache["text"] = tuple(part.repeat(len(context.dino), 1, 1, 1) for part in text)
        kv_cache["dino"] = self.dino.keys_values(context.dino)
        if context.reference is not None:
            kv_cache["reference"] = self.reference.keys_values(context.reference)
        return kv_cache


def split_heads(tokens: Tensor, head_size: int) -> Tensor:
    return tokens.unflatten(-1, (-1, head_size)).transpose(1, 2)


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)


def rope_angles(
    voxels: Annotated[Tensor, "... 3"], head_size: int
) -> Annotated[Tensor, "... pair 2"]:
    """The cosines and sines of 3D RoPE, which lets views of one place attend to each other."""
    pairs = [head_size * 3 // 16, head_size * 3 // 16, head_size // 8]
    angles = torch.cat(
        [
            voxels[..., axis, None] * 10000 ** -(torch.arange(count, device=voxels.device) / count)
            for axis, count in enumerate(pairs)
        ],
        dim=-1,
    )
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def apply_rope(heads: Tensor, rope: Tensor) -> Tensor:
    """Rotates each adjacent pair of channels, in single precision."""
    # Complex numbers would be shorter, but the compiler writes no kernels for them.
    (first, second), (cos, sin) = heads.unflatten(-1, (-1, 2)).unbind(-1), rope.unbind(-1)
    rotated = torch.addcmul(first * cos, second, -sin), torch.addcmul(first * sin, second, cos)
    return torch.stack([part.to(heads.dtype) for part in rotated], dim=-1).flatten(-2)
