import pytest
from blender_bench import Bench, run_script
from gltf_builder import TEXTURES, lantern, png

from glowkit.rendering.limits import Limits
from glowkit.rendering.supervisor import Blender


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    blender = Blender(Limits(timeout_s=120))
    yield Bench(blender, tmp_path_factory.mktemp("renders"))
    blender.close()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """A folder with the lantern as Blender saves it in each format. Tests must not change it."""
    folder = tmp_path_factory.mktemp("exported")
    lantern().save(folder / "lantern.glb")
    (folder / "textures").mkdir()
    for name, texels in TEXTURES.items():
        (folder / "textures" / f"{name}.png").write_bytes(png(texels))
    run_script("export_formats.py", folder)
    return folder


@pytest.fixture(scope="session")
def plain(bench, tmp_path_factory):
    """The lantern as a plain GLB: what every variant of it must equal."""
    return bench.examine(lantern().save(tmp_path_factory.mktemp("plain") / "lantern.glb"))
