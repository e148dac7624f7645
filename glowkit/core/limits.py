"""What one asset may cost."""

from pydantic import PositiveFloat, PositiveInt

from glowkit.core.errors import AssetError
from glowkit.core.settings import Settings


class MeshLimits(Settings):
    """The largest mesh that the model commands read."""

    file_bytes: PositiveInt = 2**30  # on disk, and again once decompressed
    triangles: PositiveInt = 2_000_000  # with every instance counted
    texture_pixels: PositiveInt = 16_384  # along the longer side

    def enforce(self, limit: str, amount: int) -> None:
        if amount > (most := getattr(self, limit)):
            raise AssetError("too_large", f"{amount:,} is over limits.{limit} = {most:,}")


class Limits(MeshLimits):
    """Curation takes larger assets, and also limits Blender's time and memory."""

    file_bytes: PositiveInt = 2 * 2**30
    triangles: PositiveInt = 20_000_000
    timeout_s: PositiveFloat = 3600  # for each Blender job: inspection, probe or render
    memory_gb: PositiveFloat = 12  # resident in the Blender process
