"""`glowkit materials`."""

from pathlib import Path
from typing import Annotated

import typer

import glowkit
from glowkit.cli.errors import errors_as_one_line
from glowkit.cli.options import ConfigFile, Device, Overrides


def materials(
    asset: Annotated[
        Path, typer.Argument(metavar="ASSET", help="A textured GLB, glTF, OBJ or PLY file.")
    ],
    checkpoint: Annotated[
        Path, typer.Option(metavar="DIR", help="What `glowkit train materials` wrote.")
    ],
    out: Annotated[str, typer.Option(metavar="FILE.glb", help="The result.")],
    metaclass: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="car, furniture, building, instrument or plant: allow only its MIO classes.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Of the views' tilts.")] = 0,
    device: Device = None,
    config: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Give a textured mesh a metallic-roughness map."""
    with errors_as_one_line():
        run = glowkit.materials
        from glowkit.inference.settings import MaterialSettings

        named = [f"metaclass={metaclass}"] if metaclass else []
        settings = MaterialSettings.load(config, [*(overrides or ()), *named])
        segmented = run(asset, checkpoint, out, settings, seed=seed, device=device)
    fault = segmented.prepared.uv_fault
    typer.echo(f"Wrote {out}, on {f'new UVs (its own were {fault})' if fault else 'its own UVs'}")
    for entry in segmented.legend:
        typer.echo(f"{entry['share']:7.1%}  {entry['name']}")
