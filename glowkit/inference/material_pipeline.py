"""Give textured meshes their metallic and roughness, as in MaterialSeg3D."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from glowkit.errors import GlowkitError
from glowkit.formats.gltf_looks import Look
from glowkit.formats.gltf_scene import Scene
from glowkit.formats.gltf_specular import convert_specular_materials
from glowkit.formats.mesh_file import load_scene, reading_materials
from glowkit.geometry.arrays import Flags, Integers
from glowkit.inference.material_views import view_picture, voting_views
from glowkit.inference.outputs import checked_output
from glowkit.inference.segmented import SIDE_FILES, Segmented
from glowkit.inference.settings import MaterialSettings, VotingSettings
from glowkit.inference.voting import Ballot
from glowkit.inference.workpiece import Workpiece

if TYPE_CHECKING:
    from glowkit.models.segmenter import Segmenter

# Of a view's votes: the finest that the paper's network predicts. Its picture is three times that.
MOST_VIEW_SIDE = 256


class MaterialPipeline:
    """Holds the loaded segmenter, for any number of assets."""

    def __init__(self, segmenter: "Segmenter") -> None:
        self.segmenter = segmenter

    @classmethod
    def from_pretrained(cls, checkpoint: str | Path, *, device: str | None = None) -> Self:
        # torch takes seconds to import, and a bad input should be refused before that.
        from glowkit.models.segmenter import Segmenter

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
        self, workpiece: Workpiece, colour: Look, settings: VotingSettings, seed: int = 0
    ) -> tuple[Integers, Flags]:
        """For each texel, an index into the segmenter's classes, and whether any view saw it."""
        segmenter = self.segmenter
        ballot = Ballot(workpiece, colour, segmenter.labels)
        side = min(segmenter.resolution, MOST_VIEW_SIDE)
        for view in voting_views(seed):
            raster = workpiece.rasteriser.view(view.camera, side)
            votes = segmenter.votes(view_picture(raster, colour), side, settings.metaclass)
            ballot.add(raster, votes, view.weight)
        return ballot.count(settings)

    def _segment(
        self, scene: Scene, colour: Look, before: Look, settings: MaterialSettings, seed: int
    ) -> Segmented:
        self.check(settings)
        workpiece = Workpiece.prepare(scene, settings, colour.is_clear)
        classes, seen = self.classify(workpiece, colour, settings, seed)
        if colour.is_clear and not seen.any():
            raise GlowkitError(f"cannot use the mesh {scene.sources[0]}: it is wholly transparent")
        record = {"seed": seed, "settings": settings.model_dump()}
        return Segmented(workpiece, colour, before, self.segmenter.labels, classes, record)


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


def _load(path: Path, settings: MaterialSettings) -> tuple[Scene, Look, Look]:
    """With its colour, and the metallic and roughness that it has now."""
    scene = load_scene(path, settings.limits, side_materials=True)
    with reading_materials(path):
        convert_specular_materials(scene)
        return scene, Look.base_colour(scene), Look.metallic_roughness(scene)
