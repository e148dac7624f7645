"""The wheel's files, and the commands with every extra's packages out of reach."""

import json
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import glowkit

RUN_WITHOUT = """
import json, sys
hidden, commands = json.loads(sys.argv[1])
sys.modules.update(dict.fromkeys(hidden))
from typer.testing import CliRunner
from glowkit.cli.main import app
results = [CliRunner().invoke(app, command.split(), catch_exceptions=False) for command in commands]
print(json.dumps([(result.exit_code, result.stderr) for result in results]))
"""

INSPECT_WITHOUT = """
import inspect, json, pydoc, rlcompleter, sys
sys.modules.update(dict.fromkeys(json.loads(sys.argv[1])))
import glowkit
from glowkit import *

members = dict(inspect.getmembers(glowkit))
assert {*glowkit.__all__} <= members.keys() & globals().keys()
assert "open_dataset(" in pydoc.render_doc(glowkit, renderer=pydoc.plaintext)
assert rlcompleter.Completer(globals()).complete("glowkit.cura", 0).startswith("glowkit.curate")
for use in ("train()", "TexturePipeline.from_pretrained", "class Mine(TorchDataset): ..."):
    try:
        exec(use)
    except GlowkitError as error:
        assert "`model` extra" in str(error)
    else:
        raise AssertionError(use)
print(json.dumps([name for name in glowkit.__all__ if inspect.isclass(members[name])]))
"""


def modules_of_extras(root):
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]

    def names(requirements):
        return {canonicalize_name(Requirement(text).name) for text in requirements}

    extras = set().union(*map(names, project["optional-dependencies"].values()))
    extras -= {"glowkit", *names(project["dependencies"])}
    return [module for module, homes in packages_distributions().items() if names(homes) <= extras]


def run_without(modules, commands, folder):
    command = [sys.executable, "-c", RUN_WITHOUT, json.dumps([modules, list(commands)])]
    return dict(
        zip(commands, json.loads(subprocess.check_output(command, cwd=folder)), strict=True)
    )


def test_the_wheel_holds_every_file_of_the_package(pytestconfig, tmp_path):
    root = pytestconfig.rootpath
    (wheel,) = WheelBuilder(str(root)).build(directory=str(tmp_path), versions=["standard"])
    sources = (path for path in root.glob("glowkit/**/*.*") if path.suffix != ".pyc")
    assert {str(path.relative_to(root)) for path in sources} <= {*zipfile.ZipFile(wheel).namelist()}


def test_the_base_install_shares_a_dataset_and_names_each_missing_extra(format_1, pytestconfig):
    extras = {
        "report format-1 --viewers 1": None,
        "export format-1 --format mio --out mio": None,
        "samples samples --count 1": None,
        "report s3://bucket/dataset": "s3",
        "curate samples --out new": "curate",
        "train emission --data format-1 --out new": "model",
        "texture a.obj a.png --checkpoint new --out new.glb": "model",
        "texture meshes --checkpoint new --out new": "model",
        "materials a.glb --checkpoint new --out new.glb": "model",
    }
    hidden = modules_of_extras(pytestconfig.rootpath)
    assert {"ray", "torch", "bpy", "s3fs"} <= set(hidden)
    for command, (code, printed) in run_without(hidden, extras, format_1.parent).items():
        if extra := extras[command]:
            assert (code, len(printed.splitlines())) == (1, 1) and f"`{extra}` extra" in printed
        else:
            assert code == 0, printed
    assert not [*format_1.parent.glob("new*")]


def test_the_base_install_can_list_every_name_and_import_the_settings(pytestconfig):
    hidden = json.dumps(modules_of_extras(pytestconfig.rootpath))
    classes = json.loads(subprocess.check_output([sys.executable, "-c", INSPECT_WITHOUT, hidden]))
    settings = {name for name in glowkit.__all__ if name.endswith("Settings")}
    assert {"Dataset", "Asset", "View", "Mesh", "Camera", *settings} <= set(classes)


def test_curating_without_blender_stops_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "bpy", None)  # as the `curate` extra is on Python 3.12
    with pytest.raises(glowkit.GlowkitError, match=r"`curate` extra, on Python 3\.11"):
        glowkit.curate(tmp_path, tmp_path / "out")
    assert not any(tmp_path.iterdir())
