"""LPIPS, FID, CLIP-FID and CLIP-I. A metric whose network cannot be loaded is left unscored."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor
from torch.nn.functional import interpolate, normalize
from torch_fidelity.feature_extractor_inceptionv3 import (
    URL_INCEPTION_V3,
    FeatureExtractorInceptionV3,
)
from torchmetrics.functional.image import lpips as lpips_module
from transformers import CLIPVisionModelWithProjection
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from glowkit.core.arrays import Flags, Floats
from glowkit.core.errors import GlowkitError
from glowkit.evaluation.settings import Networks
from glowkit.models.checkpoints import fetching, quietly
from glowkit.models.devices import chosen_device
from glowkit.models.preprocessing import channels_first

_METRICS_OF = {
    "lpips": ("lpips", "object_lpips"),
    "clip": ("clip_i", "clip_fid"),
    "inception": ("fid",),
}
# The file is a pickle, so the download must be exactly this one.
_INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
# torchmetrics installs LPIPS's five linear heads as a pickle that is too old for torch's safe
# loader. Their floats are read from these byte offsets instead, so that no pickled code runs.
_LPIPS_OFFSETS = (6001, 5481, 6265, 3425, 1369)
_TITLES = {"lpips": "LPIPS is", "clip": "CLIP-FID and CLIP-I are", "inception": "FID is"}


class PerceptualMetrics:
    """Compares pictures, and keeps their features for the Fréchet distances."""

    def __init__(self, settings: Networks, device: str | None) -> None:
        self._device = chosen_device(device)
        self._networks: dict[str, Callable[..., Tensor]] = {}
        self.unavailable: dict[str, str] = {}  # The cause, for each network that is missing.
        loaders = {"lpips": _lpips, "clip": _clip, "inception": _inception}
        for name, source in settings:
            try:
                if not source:
                    raise GlowkitError(f"networks.{name} is switched off")
                self._networks[name] = loaders[name](source, self._device)
            except GlowkitError as error:
                self.unavailable[name] = str(error).rstrip(".")
        self._features: dict[Hashable, dict[str, list[Floats]]] = defaultdict(
            lambda: defaultdict(list)
        )

    @property
    def unscored(self) -> list[str]:
        return [metric for name in self.unavailable for metric in _METRICS_OF[name]]

    @property
    def notes(self) -> list[str]:
        return [f"{_TITLES[name]} unavailable: {why}." for name, why in self.unavailable.items()]

    @torch.no_grad()
    def compare(
        self,
        group: Hashable,
        found: Annotated[Floats, "view h w 3"],
        true: Annotated[Floats, "view h w 3"],
        on_object: Annotated[Flags, "view h w"],
    ) -> dict[str, float]:
        """Scores one asset's pictures, and adds their features to `group`."""
        scores: dict[str, Any] = {}
        pairs = channels_first(np.stack([found, true], axis=1)).to(self._device)
        if lpips := self._networks.get("lpips"):
            pixels = torch.cat([lpips(*pair[:, None]) for pair in pairs])[:, 0].cpu().numpy()
            scores |= {"lpips": pixels.mean(), "object_lpips": pixels[on_object].mean()}
        for name in self._networks.keys() - {"lpips"}:
            features = self._networks[name](pairs.flatten(0, 1)).unflatten(0, (-1, 2))
            self._features[group][name].append(features.cpu().numpy())
            if name == "clip":
                scores["clip_i"] = normalize(features, dim=2).prod(dim=1).sum(dim=1).mean()
        return {name: float(value) for name, value in scores.items()}

    def distances(self, group: Hashable) -> dict[str, float]:
        """FID and CLIP-FID between all the found pictures of a group and all the true ones."""
        return {
            _METRICS_OF[name][-1]: frechet_distance(*np.concatenate(parts).swapaxes(0, 1))
            for name, parts in self._features[group].items()
        }


def frechet_distance(first: Floats, second: Floats) -> float:
    """The Fréchet distance between Gaussians fitted to two sets of feature rows."""
    sets = [each.astype(float) for each in (first, second)]
    # A covariance is R.T @ R. Unlike a matrix square root, this is exact for few pictures too.
    centred = ((each - each.mean(axis=0)) / np.sqrt(len(each) - 1) for each in sets)
    one, other = (np.asarray(np.linalg.qr(each, mode="r")) for each in centred)
    traces = np.square(one).sum() + np.square(other).sum()
    cross = np.linalg.norm(one @ other.T, "nuc")
    return max(float(np.square(sets[0].mean(0) - sets[1].mean(0)).sum() + traces - 2 * cross), 0)


def _lpips(name_or_folder: str, device: torch.device) -> Callable[..., Tensor]:
    with fetching(name_or_folder):
        file = Path(name_or_folder, "model.safetensors")
        path = file if file.exists() else hf_hub_download(name_or_folder, file.name)
        # torchmetrics' public LPIPS downloads VGG as a pickle, and gives no per-pixel map.
        # pyproject.toml bounds its version, because this class and the file below are private.
        network = lpips_module._LPIPS(pretrained=False, net="vgg", spatial=True, pnet_rand=True)
        heads = Path(lpips_module.__file__).with_name("lpips_models") / "vgg.pth"
        for head, offset in zip(network.lins.parameters(), _LPIPS_OFFSETS, strict=True):
            values = np.fromfile(heads, "<f4", head.numel(), offset=offset)
            head.data = torch.from_numpy(values).view_as(head)
        with safe_open(path, "pt") as stored:
            # The layers keep torchvision's numbers, as in "slice2.5.weight".
            for key, weight in network.net.state_dict().items():
                weight.copy_(stored.get_tensor(".".join(["features", *key.split(".")[-2:]])))
    network.to(device)
    return lambda found, true: network(found, true, normalize=True)


def _clip(name_or_folder: str, device: torch.device) -> Callable[..., Tensor]:
    with fetching(name_or_folder), quietly():
        model, report = CLIPVisionModelWithProjection.from_pretrained(
            name_or_folder, output_loading_info=True, dtype=torch.float32
        )
        if report["missing_keys"]:  # They would be left random.
            raise ValueError("it is not a CLIP model")
    model.to(device)
    mean, deviation = torch.tensor([OPENAI_CLIP_MEAN, OPENAI_CLIP_STD])[..., None, None].to(device)

    def embed(images: Tensor) -> Tensor:
        resized = interpolate(images, model.config.image_size, mode="bicubic", antialias=True)
        return model((resized.clamp(0, 1) - mean) / deviation).image_embeds

    return embed


def _inception(_: Any, device: torch.device) -> Callable[..., Tensor]:
    with fetching("FID's Inception"):
        path = Path(torch.hub.get_dir(), "checkpoints", Path(URL_INCEPTION_V3).name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(URL_INCEPTION_V3, str(path), _INCEPTION_SHA256)
        network = FeatureExtractorInceptionV3("inception", ["2048"], str(path))
    network.to(device)
    return lambda images: network((images * 255).round().byte())[0]
