"""Stable Diffusion's UNet, around transformer blocks of the caller's choice."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from diffusers.models.embeddings import TimestepEmbedding, get_timestep_embedding
from diffusers.models.resnet import Downsample2D, ResnetBlock2D, Upsample2D
from torch import Tensor, nn
from torch.nn.functional import silu
from torch.utils.checkpoint import checkpoint

from glowkit.models.blocks import Block
from glowkit.models.config import Architecture


class Layer(nn.Module):
    """The unit of gradient checkpointing and of sharding."""

    def __init__(self, resnet: nn.Module, block: Block | None) -> None:
        super().__init__()
        self.resnet = resnet
        self.block = block

    def forward(self, images: Tensor, time: Tensor, context: Any) -> tuple[Tensor, Tensor | None]:
        images = self.resnet(images, time)
        return self.block(images, context) if self.block else (images, None)


class Trunk(nn.Module):
    def __init__(
        self, shape: Architecture, in_channels: int, out_channels: int, block: type[Block]
    ) -> None:
        super().__init__()
        widths, time_width = shape.widths, 4 * shape.widths[0]
        self.recomputes = False

        def layer(width_in: int, width: int, attends: bool) -> Layer:
            resnet = ResnetBlock2D(
                in_channels=width_in,
                out_channels=width,
                temb_channels=time_width,
                groups=shape.norm_groups,
                eps=1e-5,
            )
            return Layer(resnet, block(width, shape) if attends else None)

        self.conv_in = nn.Conv2d(in_channels, widths[0], 3, padding=1)
        self.time_embedding = TimestepEmbedding(widths[0], time_width)
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        skips = [widths[0]]
        for level, width in enumerate(widths):
            inputs = [skips[-1]] + [width] * (shape.layers - 1)
            attends = level in shape.attention_levels
            self.down.append(nn.ModuleList(layer(before, width, attends) for before in inputs))
            skips += [width] * (shape.layers + 1)
        current = skips.pop()  # The lowest level is not followed by a downsampler.
        self.middle = nn.ModuleList(layer(current, current, attends) for attends in (True, False))
        for level, width in reversed(list(enumerate(widths))):
            inputs = [before + skips.pop() for before in [current] + [width] * shape.layers]
            attends = level in shape.attention_levels
            self.up.append(nn.ModuleList(layer(before, width, attends) for before in inputs))
            current = width
        self.downsamplers = nn.ModuleList(Downsample2D(w, True, name="op") for w in widths[:-1])
        self.upsamplers = nn.ModuleList(Upsample2D(w, True) for w in widths[:0:-1])
        self.conv_norm_out = nn.GroupNorm(shape.norm_groups, widths[0])
        self.conv_out = nn.Conv2d(widths[0], out_channels, 3, padding=1)
        self.block_count = sum(isinstance(module, Block) for module in self.modules())

    def forward(self, images: Tensor, timesteps: Tensor, contexts: Sequence[Any]) -> Tensor:
        """What `conv_out` takes. `contexts` has an item for each block, in their order."""
        *_, (images, _) = self._run(images, timesteps, contexts)
        return silu(self.conv_norm_out(images))

    def features(self, images: Tensor, timesteps: Tensor, contexts: Sequence[Any]) -> list[Tensor]:
        """What each block gives beside its images. Nothing after the last block is run."""
        given = (kept for _, kept in self._run(images, timesteps, contexts) if kept is not None)
        return [next(given) for _ in contexts]

    def compile(self, **options: Any) -> None:
        """Part by part, since parts of one shape then share their code."""
        for module in self.modules():
            if isinstance(module, ResnetBlock2D | Block):
                module.compile(**options)

    def _run(
        self, images: Tensor, timesteps: Tensor, contexts: Sequence[Any]
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        waves = get_timestep_embedding(timesteps, self.conv_in.out_channels, True, 0)
        images = images.to(self.conv_in.weight.dtype)
        time = self.time_embedding(waves.to(images.dtype))
        waiting = iter(contexts)

        def apply(layer: Any, images: Tensor) -> tuple[Tensor, Tensor | None]:
            context = next(waiting) if layer.block else None
            if self.recomputes and torch.is_grad_enabled():
                return checkpoint(layer, images, time, context, use_reentrant=False)
            return layer(images, time, context)

        images = self.conv_in(images.contiguous(memory_format=torch.channels_last))
        skips = [images]
        for level, layers in enumerate(self.down):
            if level:
                images = self.downsamplers[level - 1](images)
                skips.append(images)
            for layer in layers.children():
                images, kept = apply(layer, images)
                skips.append(images)
                yield images, kept
        for layer in self.middle:
            images, kept = apply(layer, images)
            yield images, kept
        for level, layers in enumerate(self.up):
            if level:
                images = self.upsamplers[level - 1](images)
            for layer in layers.children():
                images, kept = apply(layer, torch.cat([images, skips.pop()], dim=1))
                yield images, kept
