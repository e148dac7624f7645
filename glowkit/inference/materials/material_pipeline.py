"""Give textured meshes their metallic and roughness, as in MaterialSeg3D."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from glowkit.assets.gltf.editing import convert_specular_materials
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import load_scene, reading_materials
from glowkit.core.arrays import Flags, Integers
from glowkit.core.errors import GlowkitError
from glowkit.inference.materials.segmented import SIDE_FILES, Segmented
from glowkit.inference.materials.voting import VoteCounter, view_picture, voting_views
from glowkit.inference.outputs import checked_output
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import MaterialSettings, VotingSettings

if TYPE_CHECKING:
    from glowkit.models.segmenter.predictor import Segmenter

# Of a view's votes: the finest that the paper's network predicts. Its picture is three times that.
MOST_VIEW_SIDE = 256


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
        self, asset: str | Path, settings: MaterialSettings | None = None, *, seed: int = 0
    ) -> Segmented:
        settings = settings or MaterialSettings()
        return self._segment(*_load(Path(asset), settings), settings, seed)

    def check(self, settings: VotingSettings) -> None:
        """Refuses a metaclass that the segmenter does not know, before any slow work."""
        self.segmenter.labels.allowed(settings.metaclass)

    def classify(
        self,
        prepared: PreparedMesh,
        colour: MaterialSampler,
        settings: VotingSettings,
        seed: int = 0,
    ) -> tuple[Integers, Flags]:
        """For each texel, an index into the segmenter's classes, and whether any view saw it."""
        segmenter = self.segmenter
        counter = VoteCounter(prepared, colour, segmenter.labels)
        side = min(segmenter.resolution, MOST_VIEW_SIDE)
        for view in voting_views(seed):
            raster = prepared.rasteriser.view(view.camera, side)
            votes = segmenter.votes(view_picture(raster, colour), side, settings.metaclass)
            counter.add(raster, votes, view.weight)
        return counter.count(settings)

    def _segment(
        self,
        scene: Scene,
        colour: MaterialSampler,
        before: MaterialSampler,
        settings: MaterialSettings,
        seed: int,
    ) -> Segmented:
        self.check(settings)
        prepared = PreparedMesh.prepare(scene, settings, colour.is_clear)
        classes, seen = self.classify(prepared, colour, settings, seed)
        if colour.is_clear and not seen.any():
            raise GlowkitError(f"cannot use the mesh {scene.sources[0]}: it is wholly transparent")
        record = {"seed": seed, "settings": settings.model_dump()}
        return Segmented(prepared, colour, before, self.segmenter.labels, classes, record)


def materials(
    asset: str | Path,
    checkpoint: str | Path,
    out: str | Path,
    settings: MaterialSettings | None = None,
    *,
    seed: int = 0,
    device: str | None = None,
) -> Segmented:
    """Writes the GLB `out`, with its maps and a sheet. Inputs are checked before models load."""
    settings = settings or MaterialSettings()
    checked_output(out, SIDE_FILES.values(), Path(asset))
    loaded = _load(Path(asset), settings)
    pipeline = MaterialPipeline.from_pretrained(checkpoint, device=device)
    segmented = pipeline._segment(*loaded, settings, seed)
    segmented.save(out)
    return segmented


def _load(path: Path, settings: MaterialSettings) -> tuple[Scene, MaterialSampler, MaterialSampler]:
    """With its colour, and the metallic and roughness that it has now."""
    scene = load_scene(path, settings.limits, side_materials=True)
    with reading_materials(path):
        convert_specular_materials(scene)
        return scene, MaterialSampler.base_colour(scene), MaterialSampler.metallic_roughness(scene)
