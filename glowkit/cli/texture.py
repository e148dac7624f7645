"""`glowkit texture`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import glowkit
from glowkit.cli.errors import errors_as_one_line
from glowkit.cli.options import ConfigFile, Device, Overrides

if TYPE_CHECKING:
    from glowkit.inference.texturing.textured import Textured


def texture(
    mesh: Annotated[
        Path,
        typer.Argument(
            metavar="MESH",
            help="A GLB, glTF, OBJ, PLY or STL file. Or a folder of them, each beside a picture "
            "of the same name.",
        ),
    ],
    checkpoint: Annotated[
        Path, typer.Option(metavar="DIR", help="What `glowkit train emission` wrote.")
    ],
    out: Annotated[
        str, typer.Option(metavar="FILE.glb", help="The result. For a folder of meshes, a folder.")
    ],
    image: Annotated[
        Path | None, typer.Argument(metavar="[IMAGE]", help="A PNG, JPEG or WebP picture.")
    ] = None,
    paint: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add metallic and roughness from Hunyuan3D Paint."),
    ] = None,
    materials: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Or from what `glowkit train materials` wrote."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**63 - 1)] = 0,
    device: Device = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Texture a mesh from one picture, as a GLB that glows."""
    with errors_as_one_line():
        texture_one = glowkit.texture
        from glowkit.inference.settings import TextureSettings
        from glowkit.inference.texturing.texture_pipeline import find_jobs, texture_jobs

        settings = TextureSettings.load(config, overrides or ())
        options: dict[str, Any] = {"paint": paint, "materials": materials, "device": device}
        if image is not None:
            textured = texture_one(mesh, image, checkpoint, out, settings, seed=seed, **options)
            typer.echo(_summary(textured, out))
            return
        jobs, done, failed = find_jobs(mesh, out), 0, 0
        pipeline = glowkit.TexturePipeline.from_pretrained(checkpoint, **options)
        for job, outcome in texture_jobs(pipeline, jobs, settings, seed):
            if isinstance(outcome, glowkit.GlowkitError):
                failed += 1
                typer.echo(f"glowkit: {outcome}", err=True)
            else:
                done += 1
                typer.echo(_summary(outcome, job.out))
    typer.echo(f"{done} textured, {failed} failed")
    raise typer.Exit(0 if done else 1)


def _summary(textured: "Textured", out: str | Path) -> str:
    prepared = textured.prepared
    notes = [
        f"{len(textured.record['views'])} views",
        f"strength {textured.strength:.2f}" if textured.emission.any() else "nothing glows",
        f"unwrapped (UVs were {prepared.uv_fault})" if prepared.uv_fault else "kept its UVs",
    ]
    if left_out := prepared.atlas.surface.left_out:
        notes.append(f"{left_out:,} faces of ground or far specks left plain (see whole_scene)")
    return f"Wrote {out}: {', '.join(notes)}"
