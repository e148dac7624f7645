"""What one asset may cost."""

from pydantic import PositiveFloat, PositiveInt

from glowkit.core.errors import AssetError
from glowkit.core.settings import Settings


class MeshLimits(Settings):
    """The largest mesh that the model commands read."""

    file_bytes: PositiveInt = 2**30
    """The largest file, on disk and again once decompressed."""
    triangles: PositiveInt = 2_000_000
    """The most triangles, with every instance counted."""
    texture_pixels: PositiveInt = 16_384
    """The longest side of a texture."""

    def enforce(self, limit: str, amount: int) -> None:
        if amount > (most := getattr(self, limit)):
            raise AssetError("too_large", f"{amount:,} is over limits.{limit} = {most:,}")


class Limits(MeshLimits):
    """Curation takes larger assets, and also limits Blender's time and memory."""

    file_bytes: PositiveInt = 2 * 2**30
    """The largest file or side file."""
    triangles: PositiveInt = 20_000_000
    """The most triangles, with every instance counted."""
    timeout_s: PositiveFloat = 3600
    """The longest time for one import, render or download."""
    memory_gb: PositiveFloat = 12
    """The most memory for one Blender process."""
