"""The frozen DINOv2 that describes the reference picture."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import interpolate
from transformers import Dinov2Config, Dinov2Model

from glowkit.core import files
from glowkit.models.pictures import standardised
from glowkit.models.pretrained import fetching, quietly

DINO_FOLDER = "dino"


class Dino(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.requires_grad_(False).eval()
        self.width: int = model.config.hidden_size

    @classmethod
    def load(cls, name_or_folder: str | Path) -> "Dino":
        with fetching(name_or_folder), quietly():
            model, report = Dinov2Model.from_pretrained(name_or_folder, output_loading_info=True)
            if report["missing_keys"]:  # They would be left random.
                raise ValueError("it is not a DINOv2 model")
        return cls(model)

    @classmethod
    def untrained(cls) -> "Dino":
        """A miniature with random weights, which needs no download."""
        shape: dict[str, Any] = {
            "hidden_size": 32,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
        }
        return cls(Dinov2Model(Dinov2Config(**shape)))

    def save(self, folder: Path) -> None:
        with files.staged(folder / DINO_FOLDER) as partial, quietly():
            self.model.save_pretrained(partial)

    def forward(self, images: Tensor, resolution: int) -> Tensor:
        """Square (count, 3, side, side) images in [0, 1] to (count, 1 + patches, width)."""
        margin = resolution // 14  # 224 px are cut from 256.
        side = resolution + 2 * margin
        resized = interpolate(images.float(), side, mode="bicubic", antialias=True).clamp(0, 1)
        centre = resized[..., margin:-margin, margin:-margin]
        return self.model(standardised(centre)).last_hidden_state
