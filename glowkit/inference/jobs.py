"""Textures a folder of jobs: each mesh, from the picture of the same name beside it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from glowkit.assets.load import MESH_SUFFIXES
from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.imaging.pictures import PICTURE_SUFFIXES
from glowkit.inference.outputs import checked_output
from glowkit.inference.pipeline import TexturePipeline
from glowkit.inference.settings import TextureSettings
from glowkit.inference.textured import SIDE_FILES, Textured


@dataclass(frozen=True)
class Job:
    meshes: list[Path]  # of one name; a job can be done if it has one of each
    pictures: list[Path]
    out: Path

    def inputs(self) -> tuple[Path, Path]:
        for paths in (self.meshes, self.pictures):
            if len(paths) > 1:
                raise GlowkitError(f"{' and '.join(map(str, paths))} share a name: keep one")
        if not self.pictures:
            raise GlowkitError(f"{self.meshes[0]} has no PNG, JPEG or WebP of the same name")
        return self.meshes[0], self.pictures[0]


def texture_jobs(
    pipeline: TexturePipeline, jobs: Sequence[Job], settings: TextureSettings, seed: int
) -> Iterator[tuple[Job, Textured | GlowkitError]]:
    """Saves each job in turn. One that cannot be done gives its error, and the rest go on."""
    for job in jobs:
        outcome: Textured | GlowkitError
        try:
            inputs = job.inputs()
            checked_output(job.out, SIDE_FILES.values(), *inputs)
            outcome = pipeline(*inputs, settings, seed=seed)
            outcome.save(job.out)
        except GlowkitError as error:
            outcome = error
        yield job, outcome


def find_jobs(folder: Path, out: str | Path) -> list[Job]:
    """At any depth. `out` repeats the folder's layout, and is not searched."""
    out = files.local_output(out, "a GLB")
    if not folder.is_dir():
        raise GlowkitError(f"{folder} is not a folder of jobs; a single mesh needs its picture too")
    if out.suffix.lower() == ".glb" or out.is_file():
        raise GlowkitError(f"the output of a folder of jobs is a folder, not {out}")
    if out.resolve() == folder.resolve():
        raise GlowkitError(f"the outputs would replace the meshes in {folder}: name another folder")
    out_is_inside = out.resolve().is_relative_to(folder.resolve())
    meshes, pictures = defaultdict(list), defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.is_dir() or (out_is_inside and path.resolve().is_relative_to(out.resolve())):
            continue
        name = path.relative_to(folder).with_suffix(".glb")
        if any(part.startswith(".") for part in name.parts):
            continue
        if path.suffix.lower() in MESH_SUFFIXES:
            meshes[name].append(path)
        elif path.suffix.lower() in PICTURE_SUFFIXES:
            pictures[name].append(path)
    if not any(pictures[name] for name in meshes):
        raise GlowkitError(f"{folder} has no mesh beside a picture of the same name")
    return [Job(paths, pictures[name], out / name) for name, paths in meshes.items()]
