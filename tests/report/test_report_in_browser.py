"""The page, opened from its file in Chromium."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.sharing_tools import FORMULA, MARKUP, OTHER_ROWS

import glowkit
from benchmarks.harness.headless import chromium, find_chromium, settle
from glowkit.imaging.colour import tone_map
from glowkit.imaging.scores import psnr
from glowkit.report import web_images


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("the report's tests need Chromium on PATH: apt-get install chromium")
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """No visit may raise an error, run a user's text, or ask for anything but files."""
    page = browser.new_page(offline=True)
    page.set_default_timeout(120_000)
    errors, addresses = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: addresses.append(request.url))

    def open_report(folder):
        page.goto(Path(folder, "report.html").as_uri())
        settle(page)
        return page

    yield open_report
    assert not errors and page.evaluate("window.ran") is None
    assert {address.partition(":")[0] for address in addresses} <= {"file", "data"}
    page.close()


def found(page):
    settle(page)
    return int(page.inner_text("#count").split()[0].replace(",", ""))


def titles(page):
    settle(page)
    return page.locator(".card > b").all_text_contents()


def open_card(page, number):
    settle(page)
    page.locator(".card").nth(number).click()
    page.wait_for_selector("dialog[open]")


def picture_of(page):
    address = page.evaluate("document.getElementById('picture').toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))) / 255


def premultiplied(image):
    return image[..., :3] * image[..., 3:]


def test_filters_agree_with_the_manifest(visit, varied):
    page, rows = visit(varied.folder), varied.manifest
    assert found(page) == len(rows) == OTHER_ROWS + 4
    page.select_option("[name=status]", "=rejected")
    rows = rows[rows.status == "rejected"]
    assert found(page) == len(rows)
    page.select_option("[name=reason]", "=no_emission")
    rows = rows[rows.reason == "no_emission"]
    assert found(page) == len(rows)
    page.select_option("[name=license]", "=")
    rows = rows[rows.license.isna()]
    assert found(page) == len(rows)
    page.fill("[name=tags]", "tag3")
    rows = rows[rows.tags.map(lambda tags: "tag3" in tags)]
    assert titles(page) == [uri.rpartition("/")[2] for uri in rows.source_uri] != []
    page.fill("[name=tags]", "absent")
    assert (found(page), titles(page)) == (0, [])

    page.click("[type=reset]")
    assert found(page) == OTHER_ROWS + 4
    page.fill("[name=text]", "99.GLB")
    assert sorted(titles(page)) == [f"{number:04}.glb" for number in range(99, OTHER_ROWS, 100)]


def test_pages_hold_every_row_once(visit, varied):
    page = visit(varied.folder)
    page.click("#funnel [data-value=unreadable]")
    page.select_option("[name=license]", "=cc0")
    seen = titles(page)
    while page.is_enabled("#next"):
        page.click("#next")
        seen += titles(page)
    assert seen == [f"{number:04}.glb" for number in range(5, OTHER_ROWS, 12)]


def test_charts_count_the_accepted_and_lead_to_them(visit, varied):
    page = visit(varied.folder)
    assert page.locator(".step > p b").all_inner_texts() == ["438", "4", "4", "4", "4"]
    assert sorted(page.locator(".cloud span").all_text_contents())[1:] == ["__proto__", "neon"]
    assert page.locator("#categories > span").all_inner_texts() == ["3", "1"]
    valid = [sum(s in asset.valid_strengths for asset in varied.values()) for s in (1, 3)]
    assert page.locator("#strengths b").all_inner_texts()[::6] == [*map(str, valid)]
    bins = page.locator("#peak_luminous_ratio-histogram .column").evaluate_all(
        "all => all.map(bin => bin.title)"
    )
    assert sum(int(title.split()[3]) for title in bins) == 4
    assert "render" in page.inner_text("#time-by-stage .bars")
    for value, count in {"neon": 4, "__proto__": 1}.items():
        page.click(f".cloud [data-value={value}]")
        assert found(page) == count


def test_users_text_stays_text(visit, varied):
    page = visit(varied.folder)
    assert titles(page)[:2] == [MARKUP, FORMULA]
    open_card(page, 1)
    assert page.get_attribute("#facts a", "href") == "https://example.org/lamp"
    page.keyboard.press("Escape")
    open_card(page, 0)
    assert page.text_content("#title") == MARKUP
    assert "javascript:" in page.inner_text("#facts") and not page.locator("#facts a").count()
    page.locator("#facts [data-facet=tags]", has_text="script").click()
    assert titles(page) == [MARKUP]
    assert not page.locator("img[src=x]").count()


def test_a_stages_text_stays_text(visit, varied, tmp_path):
    folder = shutil.copytree(varied.folder, tmp_path / "dataset")
    check = {"column": "has_emission_map", "label": MARKUP, "unit": "flag", "most": 0}
    description = json.loads((folder / "dataset.json").read_text())
    description["stages"] = [{"name": "mine", "checks": [check]}]
    (folder / "dataset.json").write_text(json.dumps(description))
    glowkit.report(folder, progress=False)
    page = visit(folder)
    open_card(page, 0)
    cells = page.locator("#checks tr").last.locator("th, td").all_text_contents()
    assert cells == [MARKUP, "yes", "not allowed", "✗"]


def test_measurements_stand_beside_their_thresholds(visit, varied):
    page = visit(varied.folder)
    open_card(page, 0)
    assert set(page.locator("#checks td:last-child").all_inner_texts()) == {"✓"}
    ratios = np.array(page.locator("#ratios td").all_inner_texts(), float).reshape(7, 10)
    stored = varied[min(varied)].record["luminous_ratios"]
    np.testing.assert_allclose(ratios / 100, stored, atol=6e-4)
    page.keyboard.press("Escape")
    page.select_option("[name=reason]", "=too_few_vertices")
    open_card(page, 0)
    assert page.locator("#checks td").all_inner_texts() == ["8", "at least 100", "✗"]


def test_the_viewer_shows_what_the_reader_gives(visit, varied):
    page = visit(varied.folder)
    open_card(page, 0)
    views = varied[min(varied)].views
    shots = [("front", "point", 0), ("back_left", "area", 1.35), ("front", "environment", 6)]
    for name, light, strength in shots:
        page.click(f"[name=view][value={name}]")
        page.click(f"[name=light][value={light}]")
        page.fill("#strength", str(strength))
        shown, view = picture_of(page), views[name]
        truth = premultiplied(view.reference(light, strength))[view.alpha > 0]
        assert psnr(premultiplied(shown)[view.alpha > 0], truth) > 45
        np.testing.assert_allclose(shown[..., 3], view.alpha, atol=1e-6)
    assert psnr(premultiplied(view.reference(light, 3))[view.alpha > 0], truth) < 40

    for name in ("albedo", "emission", "normal", "position", "metallic_roughness"):
        page.click(f"[name=map][value={name}]")
        channels = [2, 1] if name == "metallic_roughness" else [0, 1, 2]
        shown = picture_of(page)[view.mask == 1][:, channels]
        np.testing.assert_allclose(shown, getattr(view, name)[view.mask == 1], atol=0.51 / 255)


def test_the_tone_curve_is_the_readers_from_black_to_the_sun(visit, varied):
    radiance = 10 ** np.random.default_rng(0).uniform(-4, 4, (500, 1))
    radiance = radiance * np.random.default_rng(1).random((500, 3)).round(1)
    script = "all => all.map(rgb => { const out = []; toneMap(...rgb, out, 0); return out; })"
    shown = visit(varied.folder).evaluate(script, radiance.tolist())
    np.testing.assert_allclose(shown, 255 * tone_map(radiance), atol=0.7)


def test_large_views_are_shown_smaller(visit, bare, monkeypatch):
    monkeypatch.setattr(web_images, "LARGEST_SIDE", 20)
    glowkit.report(bare, viewers=1)
    page, dataset = visit(bare), glowkit.open_dataset(bare)
    open_card(page, 0)
    page.click("[name=view][value=front]")
    page.fill("#strength", "2")
    view = dataset[min(dataset)].views["front"]
    radiance = (view.layer("environment") + 2 * view.layer("glow")) * view.alpha[..., None]
    means = np.dstack([radiance, view.alpha]).reshape(16, 2, 16, 2, 4).mean(axis=(1, 3))
    truth = tone_map(means[..., :3] / np.maximum(means[..., 3:], 1e-9)) * means[..., 3:]
    assert psnr(premultiplied(picture_of(page)), truth) > 45


def test_an_asset_without_a_viewer_has_a_preview_and_says_how_to_get_one(visit, varied):
    page = visit(varied.folder)
    open_card(page, 3)
    assert f"--asset {max(varied)}" in page.inner_text("#pictures")
    width = "image => image.decode().then(() => image.naturalWidth)"
    assert page.locator("#pictures img").evaluate(width) == 32


def test_a_page_without_its_folder_says_so(visit, varied, tmp_path):
    shutil.copy(Path(varied.folder, "report.html"), tmp_path)
    assert "beside this page" in visit(tmp_path).inner_text("#count")
