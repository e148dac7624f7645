"""Gives a textured mesh its metallic and roughness, by the method of MaterialSeg3D."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

from glowkit.assets.gltf.editing import convert_specular_materials
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import reading_materials
from glowkit.core.arrays import Flags, Integers
from glowkit.core.errors import GlowkitError
from glowkit.inference.materials.segmented import SIDE_SUFFIXES, Segmented
from glowkit.inference.materials.voting import VoteCounter, view_picture, voting_views
from glowkit.inference.outputs import checked_output
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import MaterialSettings, VotingSettings
from glowkit.rendering.conversion import open_scene

if TYPE_CHECKING:
    from glowkit.models.segmenter.predictor import Segmenter

# The side of the finest label image that the paper's network predicts.
MAX_VOTES_SIDE = 256


class LoadedAsset(NamedTuple):
    scene: Scene
    colour: MaterialSampler
    metallic_roughness: MaterialSampler


class MaterialPipeline:
    """Holds the loaded segmenter, for any number of assets."""

    def __init__(self, segmenter: "Segmenter") -> None:
        self.segmenter = segmenter

    @classmethod
    def from_pretrained(cls, checkpoint: str | Path, *, device: str | None = None) -> Self:
        # torch takes seconds to import, and a bad input should be refused before that.
        from glowkit.models.segmenter.predictor import Segmenter

        return cls(Segmenter.from_pretrained(checkpoint, device))

    def __call__(
        self,
        asset: str | Path | LoadedAsset,
        settings: MaterialSettings | Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
    ) -> Segmented:
        """Labels one asset, and writes nothing. `seed` draws the tilts of the views."""
        settings = MaterialSettings.check(settings)
        self.check(settings)
        scene, colour, before = asset if isinstance(asset, LoadedAsset) else _load(asset, settings)
        prepared = PreparedMesh.prepare(scene, settings, colour.is_clear)
        classes, seen = self.classify(prepared, colour, settings, seed)
        if colour.is_clear and not seen.any():
            raise GlowkitError(f"cannot use the mesh {scene.sources[0]}: it is wholly transparent")
        record = {"seed": seed, "settings": settings.model_dump()}
        return Segmented(prepared, colour, before, self.segmenter.labels, classes, record)

    def check(self, settings: VotingSettings) -> None:
        """Refuses a metaclass that the segmenter does not know, before any slow work."""
        self.segmenter.labels.allowed(settings.metaclass)

    def classify(
        self, prepared: PreparedMesh, colour: MaterialSampler, settings: VotingSettings, seed: int
    ) -> tuple[Annotated[Integers, "texels"], Annotated[Flags, "texels"]]:
        """Returns each texel's index into the segmenter's classes, and whether a view saw it."""
        segmenter = self.segmenter
        counter = VoteCounter(prepared, colour, segmenter.labels)
        side = min(segmenter.resolution, MAX_VOTES_SIDE)
        for view in voting_views(seed):
            raster = prepared.rasteriser.view(view.camera, side)
            votes = segmenter.votes(view_picture(raster, colour), side, settings.metaclass)
            counter.add(raster, votes, view.weight)
        return counter.count(settings)


def materials(
    asset: str | Path,
    checkpoint: str | Path,
    out: str | Path,
    settings: MaterialSettings | Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    device: str | None = None,
) -> Segmented:
    """Gives a textured asset a metallic-roughness map, and writes it as the GLB `out`.

    The maps, a legend and a preview go beside it. Inputs are checked before the model loads.
    """
    settings = MaterialSettings.check(settings)
    checked_output(out, SIDE_SUFFIXES, Path(asset))
    loaded = _load(asset, settings)
    checked_output(out, SIDE_SUFFIXES, *loaded.scene.sources)  # Only Blender finds some textures.
    pipeline = MaterialPipeline.from_pretrained(checkpoint, device=device)
    segmented = pipeline(loaded, settings, seed=seed)
    segmented.save(out)
    return segmented


def _load(asset: str | Path, settings: MaterialSettings) -> LoadedAsset:
    path = Path(asset)
    scene = open_scene(path, settings.limits, side_materials=True)
    with reading_materials(path):
        convert_specular_materials(scene)
        colour = MaterialSampler.base_colour(scene)
        return LoadedAsset(scene, colour, MaterialSampler.metallic_roughness(scene))
