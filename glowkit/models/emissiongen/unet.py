"""The dual-branch UNet. One branch reads the reference, and the other generates every view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import torch
from diffusers.models.embeddings import TimestepEmbedding, get_timestep_embedding
from diffusers.models.resnet import Downsample2D, ResnetBlock2D, Upsample2D
from torch import Tensor, nn
from torch.nn.functional import silu
from torch.utils.checkpoint import checkpoint

from glowkit.models.config import Architecture, UNetConfig
from glowkit.models.emissiongen.blocks import (
    MATERIAL_COUNT,
    Block,
    BlockContext,
    GeneratorBlock,
    ReferenceBlock,
    attend,
    rope_angles,
    split_heads,
)
from glowkit.models.emissiongen.diffusion import alpha_and_sigma, velocity_towards

Latents = Annotated[Tensor, "batch material view channel h w"]
_COPIER_HEADS, _COPIER_WIDTH = 2, 64


@dataclass(kw_only=True)
class Conditions:
    """The inputs that stay the same while one batch is denoised."""

    geometry: Annotated[Tensor, "batch view 2*channel h w"]  # Normal latents, then position.
    voxels: list[Annotated[Tensor, "batch view token 3"]]  # One for each level.
    dino: Annotated[Tensor, "batch token channel"]  # Zeros mean that there is no picture.
    reference: Annotated[Tensor, "batch channel h w"] | None
    # Training sets a scale to 0 to drop that attention for an example.
    reference_scale: Annotated[Tensor, "batch"] | None = None
    multiview_scale: Annotated[Tensor, "batch"] | None = None
    # When gradients are off, the UNet caches here what the next sampling step can reuse.
    contexts: list[BlockContext] = field(default_factory=list)


class DualBranchUNet(nn.Module):
    """Generates albedo and emission. In Paint, the second material is metallic-roughness."""

    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.config = config
        shape, channels = config.architecture, config.latent_channels
        self.generator = Trunk(shape, 3 * channels, channels, GeneratorBlock)
        self.reader = Trunk(shape, channels, channels, ReferenceBlock)
        text_shape = (shape.text_tokens, shape.context_width)
        self.material_text = nn.Parameter(torch.randn(MATERIAL_COUNT, *text_shape))
        self.reference_text = nn.Parameter(torch.randn(text_shape))
        projected = shape.tokens_per_dino_feature * shape.context_width
        self.dino_projection = nn.Linear(config.dino_width, projected)
        self.dino_norm = nn.LayerNorm(shape.context_width)
        self.copier = ColourCopier(shape.widths[0], channels) if shape.copies_colours else None

    def forward(self, noisy: Latents, timesteps: Tensor, conditions: Conditions) -> Latents:
        """Predicts the velocity."""
        contexts = conditions.contexts or self._contexts(conditions)
        geometry = conditions.geometry[:, None].expand(-1, MATERIAL_COUNT, -1, -1, -1, -1)
        outputs_clean = self.config.architecture.outputs_clean
        # Scaling by alpha hides pure noise, which says nothing about the clean latent.
        shown = noisy * alpha_and_sigma(timesteps)[0] if outputs_clean else noisy
        images = torch.cat([shown, geometry], dim=3).flatten(0, 2)
        by_image = timesteps.repeat_interleave(len(images) // len(timesteps))
        features = self.generator(images, by_image, contexts)
        output = self.generator.conv_out(features).unflatten(0, noisy.shape[:3])
        if self.copier and conditions.reference is not None:
            copied = self.copier(features.unflatten(0, noisy.shape[:3]), conditions.reference)
            scale = conditions.reference_scale
            output = output + (copied if scale is None else scale.view(-1, 1, 1, 1, 1, 1) * copied)
        return velocity_towards(output, noisy, timesteps) if outputs_clean else output

    def freeze_pretrained_parts(self) -> None:
        """Freezes the parts that Paint keeps unchanged from Stable Diffusion."""
        self.reader.requires_grad_(False)
        for block in self.generator.modules():
            if isinstance(block, GeneratorBlock):
                block.own[0].requires_grad_(False)

    def recompute_activations(self, enabled: bool) -> None:
        self.generator.recomputes = self.reader.recomputes = enabled

    def _contexts(self, conditions: Conditions) -> list[BlockContext]:
        shape, count = self.config.architecture, self.generator.block_count
        dino = self.dino_projection(conditions.dino.to(self.material_text.dtype))
        dino = self.dino_norm(dino.view(len(dino), -1, shape.context_width))
        rope = {}
        for voxels in conditions.voxels:
            by_material = voxels.flatten(1, 2).repeat_interleave(MATERIAL_COUNT, dim=0)
            rope[voxels.shape[2]] = rope_angles(by_material[:, None], shape.head_size)
        features: list[Tensor] | list[None] = [None] * count
        if (reference := conditions.reference) is not None:
            clean = reference.new_zeros(len(reference))
            features = self.reader.features(reference, clean, [self.reference_text] * count)
        reference_scale, multiview_scale = (
            1.0 if scale is None else scale.view(-1, 1, 1, 1, 1)
            for scale in (conditions.reference_scale, conditions.multiview_scale)
        )
        contexts = [
            BlockContext(self.material_text, dino, read, rope, reference_scale, multiview_scale)
            for read in features
        ]
        if not torch.is_grad_enabled():
            conditions.contexts = contexts
            for context in contexts:
                context.kv_cache = {}
        return contexts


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
    """Stable Diffusion's UNet, with transformer blocks of the given class."""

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
        """Returns the input of `conv_out`. `contexts` has one item for each block, in order."""
        *_, (images, _) = self._run(images, timesteps, contexts)
        return silu(self.conv_norm_out(images))

    def features(self, images: Tensor, timesteps: Tensor, contexts: Sequence[Any]) -> list[Tensor]:
        """The reference features of each block. The layers after the last block are skipped."""
        given = (kept for _, kept in self._run(images, timesteps, contexts) if kept is not None)
        return [next(given) for _ in contexts]

    def compile(self, **options: Any) -> None:
        """Compiles each part separately, so that parts of one shape share their code."""
        for module in self.modules():
            if isinstance(module, ResnetBlock2D | Block):
                module.compile(**options)

    def _run(
        self, images: Tensor, timesteps: Tensor, contexts: Sequence[Any]
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        sinusoids = get_timestep_embedding(timesteps, self.conv_in.out_channels, True, 0)
        images = images.to(self.conv_in.weight.dtype)
        time = self.time_embedding(sinusoids.to(images.dtype))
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


class ColourCopier(nn.Module):
    """Attends from the generator's last features straight to the reference's latents.

    Through the reference branch alone, a small new network still generates greys after ten
    thousand examples. This layer copies colours at once, and only has to learn where from.
    """

    def __init__(self, feature_width: int, channels: int) -> None:
        super().__init__()
        width, heads = _COPIER_WIDTH, _COPIER_HEADS
        self.describe = nn.Sequential(
            nn.Conv2d(channels + 2, width, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(width, width, 1),
            nn.SiLU(),
            nn.Conv2d(width, width, 1),
        )
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(feature_width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, heads * channels)
        self.correct = nn.Sequential(
            nn.Linear(2 * heads * channels + feature_width, 2 * width),
            nn.SiLU(),
            nn.Linear(2 * width, channels),
        )

    def forward(self, features: Latents, reference: Tensor) -> Latents:
        batch, channels, side, _ = reference.shape
        # An upright picture shows at its top what the mesh has at its top.
        steps = torch.linspace(-2, 2, side).to(reference)
        places = torch.stack(torch.meshgrid(steps, steps, indexing="ij")).expand(batch, -1, -1, -1)
        described = self.norm(self.describe(torch.cat([reference, places], dim=1)).flatten(2).mT)
        latents = reference.flatten(2).mT[:, None].expand(-1, _COPIER_HEADS, -1, -1)
        values = torch.cat([latents, split_heads(self.value(described), channels)], dim=-1)

        features = features.movedim(3, -1)
        tokens = features.flatten(1, -2)
        head_size = _COPIER_WIDTH // _COPIER_HEADS
        queries = split_heads(self.query(tokens), head_size)
        read = attend(queries, split_heads(self.key(described), head_size), values)
        output = read[..., :channels] + self.correct(torch.cat([read, tokens], dim=-1))
        return output.unflatten(1, features.shape[1:-1]).movedim(-1, 3)
