"""The programs, command lines and settings in the docs of glowkit 0.1.0 keep working."""

import json
import re
import shlex
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from support.gltf_builder import lantern
from support.sharing_tools import edit_manifest
from typer.testing import CliRunner

import glowkit
from glowkit.cli.main import app
from glowkit.training.presets import preset_settings, with_changes

DATA = Path(__file__).parents[1] / "data"
STORED = DATA / "format-1"
TEXT = (STORED / "programs.md").read_text()
PAGES = dict(page.split("\n", 1) for page in TEXT.split("\n## ")[1:])
DEFAULTS = json.loads((STORED / "settings.json").read_text())


def blocks(text, kind):
    return re.findall(f"```{kind}\n(.*?)```", text, re.S)


def command_lines():
    """The words after `glowkit` on each line. The one line with brackets is a synopsis."""
    lines = "".join(blocks(TEXT, "sh")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if "[" not in line]
    return [words[words.index("glowkit") + 1 :] for words in commands if "glowkit" in words]


def overrides(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict):
            yield from overrides(value, f"{prefix}{key}.")
        else:
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            yield f"{prefix}{key}={'' if text is None else text}"


@pytest.fixture
def run(format_1, tmp_path, monkeypatch, capsys):
    """Runs a page's programs beside the stored dataset, and returns what they print."""
    (tmp_path / "out").mkdir()
    format_1.rename(tmp_path / "out/sample-dataset")
    monkeypatch.chdir(tmp_path)

    def run_page(page):
        for program in blocks(PAGES[page], "python"):
            exec(program, names)
        return capsys.readouterr().out

    run_page.names = names = {}
    return run_page


@pytest.fixture
def checkpoints(run):
    with tarfile.open(STORED / "checkpoints.tar.xz") as archive:
        archive.extractall("out", filter="data")
    Path("out/emissiongen").rename("out/checkpoint")


def test_every_page_with_a_program_has_a_test_here():
    pages = [page for page, text in PAGES.items() if blocks(text, "python")]
    assert len(pages) == 9 and all(f"test_{page.lower()}" in globals() for page in pages)


def test_readme(run):
    assert run("README").count("] (32, 32, 3) (32, 32, 4)\n") == 4


def test_format(run):
    run("format")
    assert run.names["picture"].shape == (32, 32, 4) and run.names["picture"].any()


def test_save_reference(run, monkeypatch):
    asset = next(iter(glowkit.open_dataset("out/sample-dataset").values()))
    arguments = ["example", "out/sample-dataset", asset.record["source_uri"], "picture.png"]
    monkeypatch.setattr(sys, "argv", arguments)
    run("save_reference")
    expected = asset.views["front_right"].reference("environment", 2)
    np.testing.assert_allclose(np.asarray(Image.open("picture.png")) / 255, expected, atol=0.002)


def test_curation(run):
    # This asset is rejected by its header, so nothing is rendered at 256 px.
    shutil.copytree(DATA / "cases/few-vertices", "assets")
    run("curation")
    dataset = glowkit.open_dataset("out/dataset")
    assert dataset.settings["render"]["resolution"] == 256
    assert dataset.manifest["reason"].tolist() == ["too_few_vertices"]


def test_sharing(run, monkeypatch, tmp_path):
    import datasets  # Slow to import.

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    run("sharing")
    assert len([*Path("out/images").glob("*/*/front/albedo.png")]) == 4
    assert [len(run.names[name]) for name in ("manifest", "cameras", "views")] == [5, 40, 40]
    assert dict(run.names["reasons"].fetchall()) == {None: 4, "too_few_vertices": 1}
    assert run.names["picture"].size == (32, 32)


def test_training(run):
    run("training")
    settings = json.loads(Path("out/no-dice/emission-settings.json").read_text())
    assert settings["loss"]["dice_weight"] == 0
    assert glowkit.TexturePipeline.from_pretrained("out/no-dice")


def test_texturing(run, checkpoints):
    trimesh.creation.box().export("lamp.obj")
    Image.new("RGB", (32, 32), "orange").save("photo.jpg")
    assert run("texturing").endswith(" (1024, 1024, 3) (1024, 1024, 3)\n")
    assert len(trimesh.load("out/lamp.glb", force="mesh").faces) == 12


def test_materials(run, checkpoints):
    lantern().save(Path("chair.glb"))
    assert run("materials").endswith(" (1024, 1024) (1024, 1024, 2)\n")
    assert Path("out/chair.glb").exists() and run.names["segmented"].legend


def test_evaluation(run, monkeypatch):
    def offline(name):
        raise glowkit.GlowkitError(f"cannot load {name}")

    monkeypatch.setattr("glowkit.evaluation.perceptual.fetching", offline)
    Path("out/sample-dataset").rename("out/dataset")
    edit_manifest(Path("out/dataset"), lambda rows: [rows[0] | {"split": "test"}, *rows[1:]])
    glowkit.write_test_set("out/dataset", "out/predictions")  # Bare meshes, which do not glow.
    dice, of_mean_colour = map(float, run("evaluation").split())
    assert dice == 0 < of_mean_colour
    assert run.names["result"].scores["status"].tolist() == ["scored"]


@pytest.mark.parametrize("words", command_lines(), ids=" ".join)
def test_a_command_line_reaches_its_function_with_valid_settings(words, monkeypatch):
    def stop(*arguments, **options):
        if words[0] == "train":  # The other commands check their settings before the call.
            model, _, _, preset, changes = arguments
            with_changes(preset_settings(model, preset or "small"), changes)
        raise glowkit.GlowkitError("reached")

    function = {"samples": "write_samples", "test-set": "write_test_set"}.get(words[0], words[0])
    monkeypatch.setenv("ARK_API_KEY", "unused")
    monkeypatch.setitem(vars(glowkit), function, stop)
    assert CliRunner().invoke(app, words).stderr == "glowkit: reached\n"


@pytest.mark.parametrize("name", DEFAULTS)
def test_every_setting_takes_its_released_default(name):
    settings, given = getattr(glowkit, name), [*overrides(DEFAULTS[name])]
    for loaded in (settings.check(DEFAULTS[name]), settings.load(None, given)):
        assert {*given} <= {*overrides(loaded.model_dump(mode="json"))}
