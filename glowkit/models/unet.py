"""The dual-branch UNet: one branch reads the reference, and the other paints every view."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from glowkit.models.blocks import MATERIAL_COUNT, BlockContext, GeneratorBlock, ReferenceBlock
from glowkit.models.colour_copier import ColourCopier
from glowkit.models.config import UNetConfig
from glowkit.models.noise import signal_and_spread, velocity_towards
from glowkit.models.rotary import rotary_turns
from glowkit.models.trunk import Trunk


@dataclass
class Conditions:
    """All that stays the same while one batch is denoised."""

    geometry: Tensor  # (batch, view, 2 * channel, height, width): normal, then position latents
    voxels: list[Tensor]  # for each level, (batch, view, token, 3)
    dino: Tensor  # (batch, token, channel); zeros mean no picture
    reference: Tensor | None  # (batch, channel, height, width) latents
    reference_scale: Tensor | None = None  # (batch,), to drop an attention in training
    multiview_scale: Tensor | None = None
    # Without gradients, the UNet leaves here whatever the next step can use again.
    contexts: list[BlockContext] = field(default_factory=list)


class DualBranchUNet(nn.Module):
    """Its two materials are albedo and emission; in Paint the second is metallic-roughness."""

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

    def forward(self, noisy: Tensor, timesteps: Tensor, conditions: Conditions) -> Tensor:
        """The velocity of (batch, material, view, channel, height, width) latents."""
        contexts = conditions.contexts or self._contexts(conditions)
        geometry = conditions.geometry[:, None].expand(-1, MATERIAL_COUNT, -1, -1, -1, -1)
        outputs_clean = self.config.architecture.outputs_clean
        # Noise that holds no signal tells nothing of the clean latent, and would only distract.
        shown = noisy * signal_and_spread(timesteps)[0] if outputs_clean else noisy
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
        """Those that Paint keeps as Stable Diffusion left them."""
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
        turns = {}
        for voxels in conditions.voxels:
            by_material = voxels.flatten(1, 2).repeat_interleave(MATERIAL_COUNT, dim=0)
            turns[voxels.shape[2]] = rotary_turns(by_material[:, None], shape.head_size)
        features: list[Tensor] | list[None] = [None] * count
        if (reference := conditions.reference) is not None:
            clean = reference.new_zeros(len(reference))
            features = self.reader.features(reference, clean, [self.reference_text] * count)
        reference_scale, multiview_scale = (
            1.0 if scale is None else scale.view(-1, 1, 1, 1, 1)
            for scale in (conditions.reference_scale, conditions.multiview_scale)
        )
        contexts = [
            BlockContext(self.material_text, dino, read, turns, reference_scale, multiview_scale)
            for read in features
        ]
        if not torch.is_grad_enabled():
            conditions.contexts = contexts
            for context in contexts:
                context.memories = {}
        return contexts
