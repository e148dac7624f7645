"""Declaring a stage, naming it in the settings, and the key of its measurement."""

import sys
from dataclasses import fields
from types import ModuleType
from typing import ClassVar

import pytest

import glowkit
from glowkit.curation_stages.candidate import AssetRow
from glowkit.curation_stages.standard import StandardSettings
from glowkit.curation_stages.user_code import Dependencies
from glowkit.manifests.schemas import MANIFEST_SCHEMA

PROGRAM = '''
import functools
import numpy as np
import glowkit

SCALE = 2
WEIGHTS = np.ones(2000)
UNUSED = 1

@functools.cache
def scaled(value):
    return value * SCALE

class Scorer:
    def __call__(self, value):
        return value + 10

class Mine(glowkit.Stage):
    """Words."""
    size: int = 3
    limit: float = 0.5

    @functools.cached_property
    def scorer(self):
        return Scorer()

    def measure(self, asset):
        return {"x": [self.scorer(scaled(self.size)) * WEIGHTS for _ in {"a", "b"}]}

    def judge(self, row):
        assert row["x"] < self.limit
'''


class Tall(glowkit.Stage):
    columns: ClassVar = {"height": float}
    least: float = 1.0
    weights: str = "/private/weights"


def digest(program, **settings):
    module = ModuleType("users_stage")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, module.__name__, module)
        exec(program, vars(module))
        return Dependencies(module.Mine(**settings), "measure").digest


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("size: int = 3", "size: int = 4", True),
        ("SCALE = 2", "SCALE = 3", True),
        ("value * SCALE", "value / SCALE", True),
        ("value + 10", "value + 11", True),
        ("UNUSED = 1", "WEIGHTS[1000] = 0", True),
        ('"b"}', '"c"}', True),
        ("limit: float = 0.5", "limit: float = 0.7", False),
        ('row["x"] <', 'row["x"] >', False),
        ("UNUSED = 1", "UNUSED = 2\n\n# A comment.", False),
        ("Words.", "Other words.", False),
    ],
)
def test_a_key_follows_what_measure_uses_and_nothing_else(old, new, changes):
    assert old in PROGRAM
    assert (digest(PROGRAM.replace(old, new)) != digest(PROGRAM)) == changes


@pytest.mark.parametrize("reading", ['getattr(self, "limit")', "self.model_dump()", "dict(self)"])
def test_code_that_may_read_any_setting_depends_on_all(reading):
    program = PROGRAM.replace("self.size", reading)
    assert digest(program, limit=0.1) != digest(program, limit=0.2)


def test_the_standard_stages_and_the_row_make_up_the_manifest():
    declared = {}
    for stage in StandardSettings().standard_stages():
        declared |= stage.column_types()
        assert {check.column for check in stage.checks()} <= set(MANIFEST_SCHEMA.names)
    own = {field.name for field in fields(AssetRow)}
    assert declared == {it.name: it.type for it in MANIFEST_SCHEMA if it.name not in own}


def test_the_manual_lists_every_reason(pytestconfig):
    page = (pytestconfig.rootpath / "docs/curation.md").read_text()
    reasons = [reason for it in StandardSettings().standard_stages() for reason in it.reasons]
    assert len(reasons) == 14
    assert not [reason for reason in reasons if f"`{reason}`" not in page]


def test_stages_come_back_from_the_stored_settings():
    settings = glowkit.CurationSettings.load(None, [f"stages={__name__}:Tall", "tall.least=2"])
    assert settings.stages == (Tall(least=2),)
    assert glowkit.CurationSettings.check(settings.model_dump(mode="json")) == settings
    assert settings.stages[0].explain().settings == {"tall.least": 2}


def test_stored_settings_are_explained_where_their_folders_and_keys_are_absent():
    stored = {
        "render": {"environments": "/nowhere/skies"},
        "screen": {"model": "judge", "base_url": "http://127.0.0.1:1", "api_key_env": "NO_SUCH"},
    }
    shown = {}
    for stage in StandardSettings.from_stored(stored).standard_stages():
        shown |= stage.explain().settings
    assert (shown["render.environments"], shown["screen.model"]) == ("skies", "judge")
    assert "screen.base_url" not in shown


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stages": "no_such_module:Tall"}, "cannot load no_such_module:Tall: ModuleNotFound"),
        ({"stages": "Tall"}, "named as module:Class"),
        ({"stages": "pathlib:Path"}, "not a subclass of glowkit.Stage"),
        ({"stages": [Tall, Tall]}, "two stages are named tall"),
        ({"stages": [Tall], "tall": {"leest": 1}}, r"tall.leest: no such setting.*least"),
        ({"stages": [type("Render", (glowkit.Stage,), {})]}, "the name render is taken"),
        ({"stages": [type("Emission", (glowkit.Stage,), {})]}, "two stages are named emission"),
        ({"stages": [Tall, type("Taller", (Tall,), {})]}, "the column height is taken"),
        ({"stages": [type("A", (Tall,), {"columns": {"split": str}})]}, "column split is taken"),
    ],
)
def test_a_badly_named_stage_gets_one_line(settings, message):
    with pytest.raises(glowkit.GlowkitError, match=message):
        glowkit.CurationSettings.check(settings)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"columns": {"a": dict}}, "a column holds"),
        ({"columns": ["a"]}, "must be a dict"),
        ({"needs": "mesh"}, "probe, maps or render"),
        ({"name": "<b>"}, "lower-case word"),
    ],
)
def test_a_badly_declared_stage_is_refused_where_it_is_defined(members, message):
    with pytest.raises(glowkit.GlowkitError, match=message):
        type("Mine", (glowkit.Stage,), members)
