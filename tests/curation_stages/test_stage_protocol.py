"""Declaring a stage, naming it in the settings, and the key of its measurement."""

import os
import subprocess
import sys
from dataclasses import fields
from types import ModuleType
from typing import ClassVar

import numpy as np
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


def test_building_a_dict_does_not_count_the_thresholds():
    program = PROGRAM.replace("self.size", "dict(size=self.size)")
    assert digest(program, limit=0.1) == digest(program, limit=0.2)


# Each way to reach the number 11, as the expression that `measure` uses and the code above it.
INDIRECT = {
    "HOLDER": "HOLDER = types.SimpleNamespace(transform=lambda x: x + 11)",
    "BOX.net": "class Net:\n def step(self): return 11\nBOX = types.SimpleNamespace(net=Net())",
    "len(Box())": "class Box:\n def __len__(self): return 11",
    "PAIR.total()": "class Pair(typing.NamedTuple):\n a: int\n def total(self): return 11\n"
    "PAIR = Pair(1)",
    "predict()": "class Net:\n def run(self): return self.k\n"
    "net = Net(); net.k = 11; predict = net.run",
    "getattr(Ways, 'by_' + 'ab'[0])()": "class Ways:\n by_a = staticmethod(lambda: 11)",
    "Net.k": "class Net:\n k = 11\nBase = Net\nclass Net(Base): pass",
    "TABLE[0]()": "TABLE = collections.defaultdict(lambda: 11)",
}


@pytest.mark.parametrize("use", INDIRECT)
def test_a_key_follows_code_that_is_reached_indirectly(use):
    above = f"import collections, types, typing\n{INDIRECT[use]}"
    program = PROGRAM.replace("UNUSED = 1", above).replace("self.size", use)
    assert digest(program) == digest(program) != digest(program.replace("11", "12"))


SCRIPT = """
import collections, dataclasses, functools, pathlib, sys
root = pathlib.Path(__file__).parents[1]
sys.path.append(str(root / "elsewhere"))
import glowkit, numpy as np, torch
import far, folder.inner
from glowkit.curation_stages.user_code import Dependencies

@dataclasses.dataclass
class Options:
    words: set

OPTIONS = Options({"warm", "cold", "neon", "fire"})
torch.manual_seed(0)
NET = torch.nn.Linear(3, 1).bfloat16()

class Mine(glowkit.Stage):
    weights: np.ndarray = np.ones(3)
    mean: torch.Tensor = torch.ones(3)

    @functools.cached_property
    def network(self):
        import lazy
        return lazy.load(NET, OPTIONS)

    def measure(self, asset):
        return self.network(self.weights, self.mean, far.value(), folder.inner.value())

def key(stage): return Dependencies(stage, "measure").digest
print(key(Mine()))
if len(sys.argv) > 1:
    keys = [key(Mine()), key(Mine(weights=np.zeros(3))), key(Mine(mean=torch.zeros(3)))]
    for module in (far, folder.inner):
        exec("def value(): return 2", vars(module))
        keys.append(key(Mine()))
    (root / "elsewhere/lazier.py").write_text("load = max")
    keys.append(key(Mine()))
    assert len(set(keys)) == 6, keys
    tried = Mine()
    assert tried.network and key(tried) == keys[-1]
"""


def test_a_key_is_the_same_in_every_process_and_follows_modules_anywhere(tmp_path):
    sources = {
        "project/stage.py": SCRIPT,
        "project/folder/inner.py": "def value(): return 1",
        "elsewhere/far.py": "def value(): return 1",
        "elsewhere/lazy.py": "import lazier\ndef load(*parts): return lazier.load",
        "elsewhere/lazier.py": "load = min",
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    first, second = (
        subprocess.check_output(
            [sys.executable, tmp_path / "project/stage.py", *flags],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed, flags in (("1", []), ("2", ["edit"]))
    )
    assert first == second and len(first.strip()) == 64


def test_a_stage_keeps_state_only_in_private_attributes():
    first, second = Tall(), Tall()
    with pytest.raises(glowkit.GlowkitError, match="name it _model"):
        first.model = None
    first._scale, second._scale = 1, 2
    assert Dependencies(first, "_scale").digest != Dependencies(second, "_scale").digest


def test_columns_without_a_measure_method_are_refused():
    with pytest.raises(glowkit.GlowkitError, match="tall has columns, but no `measure`"):
        Tall().tasks()


def test_a_check_takes_numpys_numbers():
    check = glowkit.Check("height", "Height", most=np.float32(0.5))
    assert type(check.most) is float and check.most == 0.5


@pytest.mark.parametrize(
    "reading", ['getattr(self, "limit")', "self.model_dump()", "dict(self)", 'f"{self}"']
)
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
        ({"columns": {"a`|<b>": int}}, "a column's name is a word"),
        ({"__init__": lambda self: None}, "needs no __init__"),
        ({"needs": "mesh"}, "probe, maps or render"),
        ({"name": "<b>"}, "lower-case word"),
    ],
)
def test_a_badly_declared_stage_is_refused_where_it_is_defined(members, message):
    with pytest.raises(glowkit.GlowkitError, match=message):
        type("Mine", (glowkit.Stage,), members)
