"""What a report writes, what it keeps, and what it leaves alone."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.sharing_tools import FORMULA, MARKUP, edit_manifest, other_row
from typer.testing import CliRunner

import glowkit
from glowkit.cli.main import app
from glowkit.report import web_images
from glowkit.report.publish import is_up_to_date


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def viewers_made(monkeypatch):
    made, real = [], web_images.viewer
    monkeypatch.setattr(web_images, "viewer", lambda views: made.append(1) or real(views))
    return made


def test_viewers_are_added_on_request_and_then_kept(bare, viewers_made):
    last = max(glowkit.open_dataset(bare))
    result = CliRunner().invoke(app, ["report", str(bare), "--viewers", "1", "--asset", last])
    assert (result.exit_code, result.stdout) == (0, f"The report is {bare}/report.html\n")
    before = contents(bare)
    glowkit.report(bare, viewers=0)
    assert len(viewers_made) == 2 and contents(bare) == before
    glowkit.report(bare, viewers=3)
    assert len(viewers_made) == 3
    with pytest.raises(glowkit.GlowkitError, match="'nobody' is not an accepted asset"):
        glowkit.report(bare, assets=["nobody"])


def test_a_report_without_its_previews_is_out_of_date(bare):
    glowkit.report(bare, viewers=0)
    shutil.rmtree(bare / "previews")
    assert not is_up_to_date(str(bare))


def test_what_is_no_longer_accepted_is_no_longer_shared(bare):
    glowkit.report(bare, viewers=0)
    (bare / "report/a").mkdir(exist_ok=True)
    (bare / "report/a/notes.js").write_text("mine")
    assert is_up_to_date(str(bare))
    edit_manifest(bare, lambda rows: [other_row(0)])
    assert not is_up_to_date(str(bare))
    glowkit.report(bare)
    assert not [*bare.glob("report/*/*.webp"), *bare.glob("previews/*")]
    assert pd.read_csv(bare / "credits.csv").empty
    assert "0 assets accepted out of 1" in (bare / "README.md").read_text()
    assert (bare / "report/a/notes.js").exists()


def test_a_manifest_with_no_rows_is_reported(bare):
    edit_manifest(bare, lambda rows: [])
    assert "has no rows" in Path(glowkit.report(bare)).read_text()


def test_files_of_the_users_own_are_left_alone(bare, caplog):
    glowkit.report(bare, viewers=0)
    card = (bare / "README.md").read_text()
    (bare / "credits.csv").write_text("my,own\n")
    for text in ("# Mine\n", "", card.replace("## Counts", "## Tally"), card + "Thanks to all.\n"):
        (bare / "README.md").write_text(text)
        before = contents(bare)
        glowkit.report(bare, viewers=0)
        assert contents(bare) == before
    assert "README.md is your own" in caplog.text
    (bare / "report.html").write_text("mine")
    with pytest.raises(glowkit.GlowkitError, match="not written by glowkit"):
        glowkit.report(bare)
    assert (bare / "report.html").read_text() == "mine"


def test_no_address_variable_or_folder_is_published(bare):
    description = json.loads((bare / "dataset.json").read_text())
    settings = description["settings"]
    settings["screen"].update(model="seer", base_url="http://localhost/PRIVATE")
    settings["screen"].update(api_key_env="PRIVATE_KEY")
    settings["render"]["environments"] = "/home/PRIVATE/skies"
    settings["download"]["cache_folder"] = "/home/PRIVATE"
    (bare / "dataset.json").write_text(json.dumps(description))
    glowkit.report(bare, viewers=0)
    for name in ("README.md", "report.html"):
        text = (bare / name).read_text()
        assert "seer" in text and "skies" in text and "PRIVATE" not in text


def test_the_card_and_the_credits_describe_the_dataset(varied):
    card = Path(varied.folder, "README.md").read_text()
    for line in ("| emission | 438 | 4 |", "| test | 1 |", "render.resolution: 32", "| `glow` |"):
        assert line in card
    (line,) = (line for line in card.splitlines() if "onerror" in line)
    assert line.startswith("- 1: ` ") and line.count("`") == 2
    credits = pd.read_csv(Path(varied.folder, "credits.csv"), dtype=str)
    assert list(credits.asset_id) == sorted(varied)
    assert list(credits.title[:2]) == [MARKUP, f"'{FORMULA}"]


def test_absent_shards_cost_only_the_pictures_and_damaged_ones_are_named(bare):
    (shard,) = bare.glob("views/*")
    shard.write_bytes(b"cut short")
    with pytest.raises(glowkit.GlowkitError, match=f"cannot read .*{shard.name}"):
        glowkit.report(bare)
    shutil.rmtree(bare / "views")
    assert "<img" not in Path(glowkit.report(bare)).read_text()


def test_a_report_on_s3_equals_a_local_one(bare, s3):
    s3.put(str(bare), "bucket/dataset", recursive=True)
    assert glowkit.report("s3://bucket/dataset", viewers=1) == "s3://bucket/dataset/report.html"
    glowkit.report(bare, viewers=1)
    stored = s3.cat("bucket/dataset", recursive=True, on_error="omit")
    assert {key.split("/", 2)[2]: data for key, data in stored.items()} == contents(bare)
    assert is_up_to_date("s3://bucket/dataset")


def test_a_folder_that_is_no_dataset_gets_one_line(tmp_path):
    result = CliRunner().invoke(app, ["report", str(tmp_path)])
    assert result.exit_code == 1 and len(result.stderr.splitlines()) == 1
    assert not any(tmp_path.iterdir())
