"""What an asset is made of. A glTF header and a loaded Blender scene both give one."""

from typing import Annotated

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat

# JSON escapes and file names can hold lone surrogates, which no UTF-8 file can store.
Text = Annotated[str, BeforeValidator(lambda text: text.encode(errors="backslashreplace"))]
Count = Annotated[int, Field(ge=0, lt=2**63)]
# Of the images' mean level. Saving as JPEG, or resizing, moves a thumbnail by about 0.01.
SAME_IMAGE_DIFFERENCE = 0.05
# The measurement caches of released datasets store a summary as "outline".
STORED_SUMMARY = AliasChoices("summary", "outline")


class MaterialSummary(BaseModel, frozen=True):
    name: Text
    # The largest channel of texture x factor x strength. A header takes the texture to be white.
    emission_peak: FiniteFloat = 0.0
    has_emission_map: bool = False
    emission_is_base_colour: bool = False
    has_metallic_roughness_map: bool = False


class AssetSummary(BaseModel, frozen=True):
    """Covers the default scene alone, with every instance counted."""

    vertex_count: Count
    triangle_count: Count
    materials: tuple[MaterialSummary, ...]

    @property
    def emission_peak(self) -> float:
        return max((material.emission_peak for material in self.materials), default=0.0)


class Credit(BaseModel, frozen=True):
    """Attribution, as the file words it."""

    title: Text | None = None
    author: Text | None = None
    license: Text | None = None
    url: Text | None = None
