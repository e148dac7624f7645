"""Loads EmissionGen, and generates the materials of a mesh's views from a picture."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

import torch
from diffusers import UniPCMultistepScheduler
from torch import Tensor

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.models.checkpoints import load_network
from glowkit.models.config import (
    DINO_FOLDER,
    DINO_OF_PAINT,
    PAINT,
    STRENGTH_FILE,
    UNET_FILE,
    StrengthConfig,
    UNetConfig,
    Usage,
)
from glowkit.models.devices import chosen_device, when_gpu_is_full
from glowkit.models.emissiongen.blocks import MATERIAL_COUNT
from glowkit.models.emissiongen.diffusion import SCHEDULE
from glowkit.models.emissiongen.encoders import Autoencoder, Dino, load_autoencoder
from glowkit.models.emissiongen.hunyuan import (
    find_paint,
    load_paint_unet,
    load_paint_vae,
    tell_licence,
)
from glowkit.models.emissiongen.strength import StrengthEstimator
from glowkit.models.emissiongen.unet import Conditions, DualBranchUNet, Latents
from glowkit.models.preprocessing import (
    GREY,
    WHITE,
    channels_first,
    channels_last,
    framed,
    geometry_image,
    level_voxels,
    material_image,
    over,
)

_MOST_SHAPES = 128  # Each kind of layer is compiled for every level and number of views.


@dataclass
class EmissionGen:
    unet: DualBranchUNet
    autoencoder: Autoencoder
    dino: Dino
    strength: StrengthEstimator | None = None
    is_paint: bool = False  # Tencent's Paint generates metallic-roughness in place of emission.
    precision: torch.dtype = torch.float32
    is_compiled: bool = False

    @classmethod
    def from_pretrained(cls, folder: str | Path, device: str | None = None) -> Self:
        """Loads the folder that `glowkit train emission` wrote. `device` defaults to a GPU."""
        folder = files.expanded(folder)
        if not (folder / UNET_FILE).is_file():
            raise GlowkitError(
                f"{folder} is not an EmissionGen checkpoint: it has no {UNET_FILE}, "
                "which `glowkit train emission` writes"
            )
        unet = load_network(folder / UNET_FILE, DualBranchUNet, UNetConfig)
        if unet.config.is_from_paint:
            tell_licence()
        # A run that is still going has fitted no estimator yet.
        strength = None
        if (folder / STRENGTH_FILE).exists():
            strength = load_network(folder / STRENGTH_FILE, StrengthEstimator, StrengthConfig)
        dino = Dino.load(folder / DINO_FOLDER)
        return cls(unet, load_autoencoder(folder), dino, strength).to(device)

    @classmethod
    def from_paint(
        cls,
        name_or_folder: str | Path = PAINT,
        device: str | None = None,
        dino: str | Path = DINO_OF_PAINT,
        usage: Usage | None = None,
    ) -> Self:
        folder = find_paint(name_or_folder)
        unet = load_paint_unet(folder, usage).eval()
        return cls(unet, load_paint_vae(folder), Dino.load(dino), is_paint=True).to(device)

    @when_gpu_is_full()
    def to(self, device: str | None = None, precision: torch.dtype | None = None) -> Self:
        """The default is a GPU in half precision, or else the CPU in single precision."""
        place = chosen_device(device)
        self.precision = precision or (torch.float16 if place.type == "cuda" else torch.float32)
        for network in (self.unet, self.autoencoder, self.dino, self.strength):
            if network is not None:
                network.to(place, self.precision)
        return self

    def compile(self) -> None:
        """The first call with each new shape then takes minutes, and later calls are faster."""
        if not self.is_compiled:
            limits = torch._dynamo.config
            limits.recompile_limit = max(limits.recompile_limit, _MOST_SHAPES)
            self.unet.generator.compile(dynamic=False)
            self.autoencoder.compile(dynamic=False)
            self.is_compiled = True

    def recompute_activations(self, enabled: bool) -> None:
        self.unet.recompute_activations(enabled)
        self.autoencoder.recomputes = enabled

    @property
    def resolution(self) -> int:
        return self.unet.config.usage.resolution

    @torch.no_grad()
    @when_gpu_is_full("lower max_views, or use --device cpu")
    def generate(
        self,
        normal: Annotated[Floats, "view s s 3"],
        position: Annotated[Floats, "view s s 3"],
        mask: Annotated[Floats, "view s s"],
        picture: Annotated[Floats, "h w 4"],
        *,
        steps: int | None = None,
        guidance: float | None = None,
        seed: int = 0,
    ) -> dict[str, Annotated[Floats, "view s s channel"]]:
        """Returns `albedo` and `emission`. Paint returns `albedo` and `metallic_roughness`.

        The maps are encoded as a dataset's are. `picture` is sRGB with straight alpha.
        """
        usage = self.unet.config.usage
        if mask.shape[1:] != (usage.resolution, usage.resolution):
            raise GlowkitError(f"this model takes {usage.resolution} px views, not {mask.shape}")
        normals, positions, coverage = (
            channels_first(maps).to(self._device) for maps in (normal, position, mask[..., None])
        )
        with self._autocast():
            geometry, voxels = self.encode_geometry(normals, positions, coverage)
            conditions = self.conditions(
                geometry=geometry[None],
                voxels=[level[None] for level in voxels],
                references=self._reference(picture, usage.resolution),
            )
        guidance = usage.guidance if guidance is None else guidance
        # With weights in half precision, autocast would only move each norm to single and back.
        with nullcontext() if self.unet.material_text.dtype == self.precision else self._autocast():
            [latents] = sample(self.unet, conditions, steps or usage.sampling_steps, guidance, seed)
        with self._autocast():
            albedo, second = map(self.autoencoder.decode, latents)
        if not (albedo.isfinite().all() and second.isfinite().all()):
            raise GlowkitError("the model gave values that are not numbers")
        first, other = (
            channels_last(material_image(maps.clamp(0, 1), coverage, 0))
            for maps in (albedo, second)
        )
        if self.is_paint:
            return {"albedo": first, "metallic_roughness": other[..., :2]}
        return {"albedo": first, "emission": other}

    @torch.no_grad()
    def estimate_strength(self, picture: Floats) -> float:
        if self.strength is None:
            raise GlowkitError(
                f"this checkpoint has no {STRENGTH_FILE} yet: let its training finish"
            )
        config = self.strength.config
        reference = self._reference(picture, config.resolution)
        with self._autocast():
            features = self.dino(reference, config.dino_resolution)
            return float(self.strength.estimate(features, reference))

    def encode_geometry(
        self, normal: Tensor, position: Tensor, coverage: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Turns (view, channel, h, w) maps into one example's `geometry` and `voxels`."""
        images = (geometry_image(maps, coverage) for maps in (normal, position))
        latents = torch.cat([self.autoencoder.encode(maps) for maps in images], dim=1)
        levels = len(self.unet.config.architecture.widths)
        return latents, level_voxels(position, coverage, latents.shape[-1], levels)

    def conditions(
        self,
        *,
        geometry: Tensor,
        voxels: list[Tensor],
        references: Annotated[Tensor, "batch 3 s s"],
    ) -> Conditions:
        """Builds the UNet's conditions. Training and sampling both get them here."""
        return Conditions(
            geometry=geometry,
            voxels=voxels,
            dino=self.dino(references, self.unet.config.usage.dino_resolution),
            reference=self.autoencoder.encode(references),
        )

    @property
    def _device(self) -> torch.device:
        return self.unet.material_text.device

    def _autocast(self) -> torch.autocast:
        is_reduced = self.precision != torch.float32
        return torch.autocast(self._device.type, self.precision, enabled=is_reduced)

    def _reference(self, picture: Floats, resolution: int) -> Tensor:
        background = WHITE if self.is_paint else GREY
        image = over(framed(picture, resolution), background)
        return image[None].to(self._device)


@torch.no_grad()
def sample(
    unet: DualBranchUNet, conditions: Conditions, steps: int, guidance: float, seed: int
) -> Latents:
    """Denoises pure noise with classifier-free guidance and Paint's solver."""
    batch, views, channels, *size = conditions.geometry.shape
    device = conditions.geometry.device
    # The noise is drawn on the CPU, so that a seed means the same on every device.
    shape = (batch, MATERIAL_COUNT, views, channels // 2, *size)
    latents = torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device)
    unguided = without_picture(conditions)  # Paint's third branch cancels out.

    scheduler = UniPCMultistepScheduler(**SCHEDULE)
    scheduler.set_timesteps(steps, device)
    for timestep in scheduler.timesteps:
        velocity = unet(latents, timestep.expand(batch), conditions).float()
        if guidance != 1:
            baseline = unet(latents, timestep.expand(batch), unguided).float()
            velocity = baseline + guidance * (velocity - baseline)
        latents = scheduler.step(velocity.flatten(0, 2), timestep, latents.flatten(0, 2))[0]
        latents = latents.view(shape)
    return latents


def without_picture(conditions: Conditions) -> Conditions:
    """The unguided conditions. One zero token gives the same attention as many."""
    nothing = torch.zeros_like(conditions.dino[:, :1])
    return replace(conditions, reference=None, dino=nothing, contexts=[])
