"""What one asset may cost."""

from pydantic import PositiveFloat, PositiveInt

from glowkit.errors import AssetError
from glowkit.settings import Settings


class Limits(Settings):
    timeout_s: PositiveFloat = 3600  # for each Blender job: inspection, probe or render
    memory_gb: PositiveFloat = 12  # resident in the Blender process
    file_bytes: PositiveInt = 2 * 2**30
    triangles: PositiveInt = 20_000_000
    texture_pixels: PositiveInt = 16_384  # along the longer side

    def enforce(self, limit: str, amount: int) -> None:
        if amount > (most := getattr(self, limit)):
            raise AssetError("too_large", f"{amount:,} is over limits.{limit} = {most:,}")
