import codecs
from types import MappingProxyType
from typing import Literal

import pytest
from pydantic import PositiveInt, ValidationError

from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings, describe, given


class Render(Settings):
    samples: PositiveInt = 16
    scale: float = 1
    denoise: bool = True


class Example(Settings):
    render: Render = Render()
    title: str | None = "untitled"
    preview: Render | None = None


YAML = "# Réglages\nrender:\n  samples: 8\n  scale: 1e-3\ntitle: café\n"
EXPECTED = Example(render=Render(samples=8, scale=0.001), title="café")


@pytest.fixture
def load(tmp_path):
    def load(data, *overrides):
        file = tmp_path / "settings.yaml"
        file.write_bytes(data if isinstance(data, bytes) else data.encode())
        return Example.load(file, overrides)

    return load


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_yaml_as_editors_save_it(load, mark, encoding, newline):
    assert load(mark + YAML.replace("\n", newline).encode(encoding)) == EXPECTED


def test_stored_settings_load_again(load):
    assert load(EXPECTED.model_dump_json(indent=2)) == EXPECTED


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n"])
def test_an_empty_file_gives_the_defaults(load, text):
    assert load(text) == Example.load() == Example()


def test_overrides_beat_the_file_and_the_last_one_wins(load):
    settings = load(YAML, "render.samples=2", "render.denoise=false", "render.samples=4")
    assert settings.render == Render(samples=4, scale=0.001, denoise=False)


@pytest.mark.parametrize("title", ["a #b", "a: b", "a=b", "007", "no", "[x]"])
def test_text_is_taken_as_typed(title):
    assert Example.load(overrides=[f"title={title}"]).title == title


@pytest.mark.parametrize("override", ["title=", "title=null"])
def test_a_setting_can_be_cleared(override):
    assert Example.load(overrides=[override]).title is None


@pytest.mark.parametrize(
    ("data", "overrides", "message"),
    [
        ("render: {sampels: 8}", [], "render.sampels: no such setting"),
        ("", ["rendr.samples=8"], "rendr: no such setting"),
        ("", ["render.samples=many"], "render.samples: .*integer"),
        ("", ["render.samples=1.5"], "render.samples: .*integer"),
        ("", ["render.samples=0"], "render.samples: .*greater than 0"),
        ("", ["render.samples="], "render.samples: "),
        ("", ["render.samples.x=1"], "render.samples: "),
        ("", ["render.scale=nan"], "render.scale: .*finite"),
        ("", ["render=8"], "render: "),
        ("", ["render.samples"], "KEY=VALUE"),
        ("colour: red", ["render.samples=0"], "render.samples: .*; colour: no such setting"),
        ("render: {samples: yes}", [], "render.samples: .*integer"),
        ("render: {samples: 8}\nrender: {scale: 2}", [], "duplicate key"),
        ("title: 2024-13-45", [], "cannot read settings"),
        ("1: 2", [], "1: "),
        ("- render", [], "settings.yaml must hold a mapping"),
        ("render:\n\tsamples: 8", [], "cannot read settings: .*line 2"),
        ("render: {samples: 8", [], "cannot read settings"),
        ("title: !!python/name:os.getcwd", [], "cannot read settings"),
        (YAML.encode("cp1252"), [], "cannot read settings"),
    ],
)
def test_a_mistake_gives_one_clear_line(load, data, overrides, message):
    with pytest.raises(GlowkitError, match=message) as caught:
        load(data, *overrides)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", ["absent.yaml", "."])
def test_a_path_that_is_no_file_is_named(tmp_path, name):
    with pytest.raises(GlowkitError, match=f"cannot read settings: .*{tmp_path.name}"):
        Example.load(tmp_path / name)


def test_settings_cannot_be_changed():
    with pytest.raises(ValidationError, match="frozen"):
        Example().render.samples = 1


def test_check_takes_none_a_mapping_or_an_instance():
    assert Example.check(None) == Example()
    assert Example.check(EXPECTED) == EXPECTED
    assert Example.check(MappingProxyType({"render": EXPECTED.render, "title": "café"})) == EXPECTED


@pytest.mark.parametrize("wrong", [Render(), "settings.yaml", ["render.samples=8"], 0])
def test_check_names_a_wrong_type(wrong):
    with pytest.raises(GlowkitError, match=f"dict or Example, not {type(wrong).__name__}$"):
        Example.check(wrong)


def test_given_keeps_only_explicit_values_even_if_they_equal_the_default():
    explicit = {"render": {"samples": 16}, "title": None}
    assert given(Example(render=Render(samples=16), title=None)) == explicit
    assert given({"render": Render(samples=16), "title": None}) == explicit
    assert given(None) == given(Example()) == {}
    with pytest.raises(GlowkitError, match="not str"):
        given("settings.yaml")


@pytest.mark.parametrize(
    ("values", "ending"),
    [
        ({"titel": "a"}, "(did you mean title?)"),
        ({"render": {"sampels": 8}}, "(did you mean render.samples?)"),
        ({"preview": {"SAMPLES": 8}}, "(did you mean render.samples or preview.samples?)"),
        ({"rendr": {"samples": 8}}, "(did you mean render.samples?)"),
        ({"rendr": {}}, "(did you mean render?)"),
        ({"scale": 2}, "(did you mean render.scale or preview.scale?)"),
        ({"denoize": False}, "(did you mean render.denoise or preview.denoise?)"),
        ({"render": {"title": "a"}}, "(did you mean title?)"),
        ({"page": {"title": "a"}}, "(did you mean title?)"),
        ({"render.samples": 8}, "without dots)"),
        ({"xylophone": 1}, "xylophone: no such setting"),
    ],
)
def test_a_mistyped_key_gets_a_suggestion(values, ending):
    for build in (Example.check, lambda values: Example(**values)):
        with pytest.raises(GlowkitError) as caught:
            build(values)
        assert str(caught.value).endswith(ending)


def test_the_constructor_names_a_bad_value_by_its_whole_key():
    with pytest.raises(GlowkitError, match=r"^bad settings: render\.samples: .*greater than 0$"):
        Example(render={"samples": 0})


class Lamp(Settings):
    watts: int = 40
    """The power,
    in watts."""
    shape: Literal["disc", "point"] | None = "disc"


class BrightLamp(Lamp):
    watts: int = 500


class Room(Settings):
    lamp: BrightLamp = BrightLamp()
    size: tuple[int, int] = (3, 4)
    """In metres."""


def test_describe_gives_values_choices_and_inherited_docstrings():
    assert dict(describe(Room(size=(5, 6)))) == {
        "lamp.watts=500": "The power, in watts.",
        "lamp.shape=disc": "[disc|point]",
        "size=[5,6]": "In metres.",
    }
