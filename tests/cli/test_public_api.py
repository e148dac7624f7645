"""The names that `glowkit` exports, and the commands' help."""

import inspect
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import glowkit
from glowkit.cli.main import COMMANDS, app

HEAVY = {"numpy", "pydantic", "pyarrow", "torch", "ray", "bpy"}


def run_python(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True)


def with_groups(settings):
    groups = [value for _, value in settings if isinstance(value, glowkit.Settings)]
    return [settings, *(each for group in groups for each in with_groups(group))]


def test_every_public_name_loads_and_is_listed():
    for name in glowkit.__all__:
        value = getattr(glowkit, name)
        assert inspect.isclass(value) or inspect.isfunction(value), name
    assert [name for name in dir(glowkit) if not name.startswith("__")] == glowkit.__all__
    assert not hasattr(glowkit, "curat")


def test_every_group_of_every_commands_settings_is_exported():
    roots = [each for defaults in COMMANDS.values() for each in defaults().values()]
    classes = {type(group) for root in roots for group in with_groups(root)}
    assert len(classes) > 20
    assert not {each for each in classes if getattr(glowkit, each.__name__, None) is not each}


def test_every_command_has_a_function_of_its_name():
    others = {command.__name__ for command in COMMANDS} - {*glowkit.__all__}
    assert others == {"samples", "test_set"}
    assert all(f"write_{name}" in glowkit.__all__ for name in others)


@pytest.mark.parametrize(
    "first",
    [
        "import glowkit.report",
        "import glowkit.report.publish",
        "from glowkit.report import publish",
        "from glowkit import report; import glowkit.report.publish",
    ],
)
def test_report_is_the_function_whatever_is_imported_first(first):
    check = "import glowkit; from glowkit import report; print(report is glowkit.report, report)"
    assert run_python(f"{first}; {check}").startswith("True <function report")


@pytest.mark.parametrize(
    ("commands", "unwanted"),
    [
        ([""], HEAVY),
        (["curate", "train", "texture", "materials", "evaluate", "study"], {"torch", "ray", "bpy"}),
    ],
)
def test_help_imports_nothing_heavy(commands, unwanted):
    program = f"""
import sys
from glowkit.cli.main import app
for command in {commands}:
    app([*command.split(), "--help"], standalone_mode=False)
print(*sys.modules)
"""
    assert not unwanted.intersection(run_python(program).splitlines()[-1].split())


@pytest.mark.parametrize(
    ("command", "entry"),
    [
        ("curate", "render.resolution=512"),
        ("train", "loss.dice_weight=0.1"),
        ("train", "freeze_sam=true"),
        ("texture", "materials.unify=true"),
        ("materials", "texture_size=2048"),
        ("evaluate", "relight.light=environment"),
        ("test-set", "count=500"),
        ("study", "evaluation.count=500"),
    ],
)
def test_help_lists_the_commands_settings(command, entry):
    assert entry in CliRunner().invoke(app, [command, "--help"]).stdout.split()


def test_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"glowkit {glowkit.__version__}\n")


def test_a_mistyped_key_gives_one_line_with_a_suggestion(tmp_path):
    command = ["curate", "a.glb", "--out", str(tmp_path), "--set", "resolution=64"]
    result = CliRunner().invoke(app, command)
    assert (result.exit_code, result.stderr.splitlines()) == (
        1,
        ["glowkit: bad settings: resolution: no such setting (did you mean render.resolution?)"],
    )
