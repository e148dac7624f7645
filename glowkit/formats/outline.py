"""What an asset is made of. A glTF header and a loaded Blender scene both give one."""

from pydantic import BaseModel


class MaterialOutline(BaseModel, frozen=True):
    name: str
    # The largest channel of texture x factor x strength. A header takes the texture to be white.
    emission_peak: float = 0.0
    has_emission_map: bool = False
    emission_is_base_colour: bool = False
    has_metallic_roughness_map: bool = False


class Outline(BaseModel, frozen=True):
    """Covers the default scene alone, with every instance counted."""

    vertex_count: int
    triangle_count: int
    materials: tuple[MaterialOutline, ...]

    @property
    def emission_peak(self) -> float:
        return max((material.emission_peak for material in self.materials), default=0.0)


class Credit(BaseModel, frozen=True):
    """Attribution, as the file words it."""

    title: str | None = None
    author: str | None = None
    license: str | None = None
    url: str | None = None
