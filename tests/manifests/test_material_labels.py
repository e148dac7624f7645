import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from typer.testing import CliRunner

import glowkit
from glowkit.cli.main import app
from glowkit.core.errors import GlowkitError
from glowkit.imaging.scores import class_ious, confusion_matrix
from glowkit.manifests.labels import BACKGROUND, IGNORE, MIO, derived_labels, named_class
from glowkit.manifests.mio_folder import Pair, find_pairs, guess_encoding
from glowkit.training.context import TrainContext
from glowkit.training.segmenter.labelled_pictures import (
    BalancedExamples,
    open_pictures,
    picture_chances,
    prototypes_of,
    squared,
)
from glowkit.training.settings import Machine, SegmenterSettings


def write_pair(folder, metaclass, ids, mode="L"):
    ids = np.array([ids], np.uint8)
    for name, image in (("Image/a.png", ids * 0), ("GT/a_222.png", ids)):
        path = folder / "train" / metaclass / name
        path.parent.mkdir(parents=True)
        Image.fromarray(image).convert(mode).save(path)


def names_in(folder, **settings):
    pictures = open_pictures(folder, SegmenterSettings(**settings))
    names = {BACKGROUND: "-", IGNORE: "?"} | dict(enumerate(MIO.names, start=1))
    return " ".join(names[label] for label in pictures.read(pictures.training[0])[1][0])


def test_the_mio_table():
    assert len(MIO.classes) == 14 and MIO.label("leaf") == 14
    np.testing.assert_allclose(MIO.values[[1, 5]], [[1, 62.71 / 255], [0, 195.44 / 255]])
    assert (np.flatnonzero(MIO.allowed("building")) + 1).tolist() == [2, 4, 6, 9, 10, 11]
    assert MIO.nearest(MIO.values).tolist() == list(range(1, 15))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("painted_metal", "paint"),
        ("aged_copper", "metal"),
        ("M_CarTires.001", "rubber"),
        ("OAKWood2", "wood"),
        ("Glass", "glass"),
        ("Environment", None),  # holds "iron"
        ("wood_and_metal", None),
        ("Material.003", None),
    ],
)
def test_classes_from_names(name, expected):
    assert named_class(name) == expected


def test_a_metallic_map_adds_metal_and_contradictions_are_ignored():
    names = ["lambert1", "painted_metal", "wood", "steel"]
    ids, metallic = np.meshgrid([-1, 0, 1, 2, 3], [0, 0.5, 1])
    metal, paint, wood = map(MIO.label, ("metal", "paint", "wood"))
    assert derived_labels(names, ids, metallic).tolist() == [
        [BACKGROUND, IGNORE, paint, wood, IGNORE],
        [BACKGROUND, IGNORE, IGNORE, IGNORE, IGNORE],
        [BACKGROUND, metal, metal, IGNORE, metal],
    ]


@pytest.mark.parametrize(
    ("metaclass", "ids", "mode", "expected"),
    [
        ("car", [0, 1, 2, 3, 4, 15, 255], "P", "- rubber metal paint glass ? ?"),
        ("car", [0, 1, 2, 3, 4, 5, 6], "L", "- rubber metal metal metal paint glass"),
        ("plant", [8, 15, 16, 17, 18, 19], "RGB", "wood clay porcelain flower leaf ?"),
        ("buildings", [4, 9, 10], "L", "glass brick concrete"),
        ("buildings", [6, 13, 14], "L", "glass brick concrete"),
    ],
)
def test_either_encoding_is_recognised(tmp_path, metaclass, ids, mode, expected):
    write_pair(tmp_path, metaclass, ids, mode)
    assert names_in(tmp_path) == expected


def test_the_encoding_can_be_named(tmp_path):
    write_pair(tmp_path, "car", [3, 5])
    assert names_in(tmp_path) == "paint leather"
    assert names_in(tmp_path, mio_encoding="old") == "metal paint"
    assert open_pictures(tmp_path, SegmenterSettings()).encoding == "current"
    assert open_pictures(tmp_path, SegmenterSettings(mio_encoding="old")).encoding == "old"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("text"), "is not a PNG"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "cannot read the picture"),
        (lambda path: (path.unlink(), path.symlink_to("lost.png")), "No such file"),
        (lambda path: Image.new("RGB", (2, 2)).save(path), "not the shape of"),
    ],
)
def test_a_broken_picture_is_found_before_training(tmp_path, spoil, cause):
    write_pair(tmp_path, "car", [3, 5])
    spoil(tmp_path / "train/car/Image/a.png")
    with pytest.raises(GlowkitError, match=cause):
        open_pictures(tmp_path, SegmenterSettings())


def test_a_picture_may_fit_its_labels_only_when_upright(tmp_path):
    write_pair(tmp_path, "car", [3, 5])
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (1, 2)).save(tmp_path / "train/car/Image/a.png", exif=exif)
    assert names_in(tmp_path) == "paint leather"


@pytest.mark.parametrize("workers", [0, 1])
def test_a_fault_that_a_loader_meets_is_one_line(tmp_path, workers):
    write_pair(tmp_path, "car", [3, 5])
    Image.new("RGBA", (2, 1)).save(picture := tmp_path / "train/car/Image/a.png")
    examples = BalancedExamples(open_pictures(tmp_path, SegmenterSettings()), SegmenterSettings())
    context = TrainContext(tmp_path, Machine(workers=workers), progress=False)
    with pytest.raises(GlowkitError) as caught:
        next(context.load(examples, batch_sampler=[[0]]))
    assert str(caught.value) == f"the picture {picture} is wholly transparent"


def test_faults_in_a_mio_folder_are_named(tmp_path):
    with pytest.raises(glowkit.GlowkitError, match="neither a glowkit dataset nor a MIO folder"):
        names_in(tmp_path)
    write_pair(tmp_path, "car", [0, 15])
    with pytest.raises(glowkit.GlowkitError, match="none of MIO's 14 classes"):
        names_in(tmp_path)
    labels = tmp_path / "train/car/GT/a_222.png"
    for image, cause in (
        (Image.new("RGB", (2, 1), (244, 35, 232)), "not colours"),
        (Image.new("L", (1, 2), 1), "not the shape of"),
    ):
        image.save(labels)
        with pytest.raises(glowkit.GlowkitError, match=cause):
            names_in(tmp_path)
    labels.unlink()
    with pytest.raises(glowkit.GlowkitError, match=r"a_222\.png: No such file"):
        names_in(tmp_path)


def test_export_writes_the_classes_of_named_materials(sample_dataset, mio_folder):
    asset = next(each for each in sample_dataset.values() if each.split == "train")
    pairs = {pair.picture.stem: pair for pair in find_pairs(mio_folder, "train")}
    for name, view in asset.views.items():
        ids = pairs[f"{asset.asset_id}_{name}"].stored_ids()
        np.testing.assert_equal(ids == BACKGROUND, view.mask == 0)
        np.testing.assert_equal(ids == MIO.label("metal"), view.metallic_roughness[..., 0] >= 0.8)
        assert (ids == IGNORE).sum() < 0.3 * (view.mask > 0).sum()
    assert set(pd.read_csv(mio_folder / "credits.csv", dtype=str).asset_id) == set(sample_dataset)


def test_export_replaces_nothing(sample_dataset, tmp_path):
    (tmp_path / "mine.txt").touch()
    arguments = ["export", sample_dataset.folder, "--format", "mio", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 1 and "not an empty folder" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_prototypes_are_the_clusters_of_the_values():
    random, centres = np.random.default_rng(0), np.array([[0.1, 0.2], [0.1, 0.8], [0.9, 0.3]])
    values = centres.repeat(200, axis=0)
    noisy = values + random.normal(0, 0.01, values.shape)
    np.testing.assert_allclose(prototypes_of(noisy, 3, random).values, centres, atol=0.011)
    assert len(prototypes_of(values, 12, random).classes) == 3


def test_a_rare_class_is_drawn_as_often_as_a_common_one():
    counts = np.array([[50, 0, 0]] * 9 + [[0, 5, 0], [0, 0, 0]])
    np.testing.assert_allclose(picture_chances(counts, 1)[-2:], [0.5, 0])
    np.testing.assert_allclose(picture_chances(counts, 0), [0.1] * 10 + [0])


@given(arrays(int, (6, 4), elements=st.integers(0, 9)).filter(np.any), st.floats(0, 1))
def test_chances_are_a_distribution_over_labelled_pictures(counts, balance):
    chances = picture_chances(counts, balance)
    assert chances.sum() == pytest.approx(1)
    np.testing.assert_equal(chances > 0, counts.any(axis=1))


def test_a_wide_picture_is_padded_with_its_labels():
    picture, labels = squared(np.zeros((4, 8, 3)), np.full((2, 4), 7), 4)
    assert picture[0, :, 0].tolist() == [1, 0, 0, 1]
    assert labels[:, 0].tolist() == [IGNORE, 7, 7, IGNORE]


def test_iou_by_class():
    confusion = confusion_matrix(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 1]), 3)
    np.testing.assert_allclose(class_ious(confusion), [1 / 2, 2 / 3, np.nan])


def test_like_prototypes_do_not_split_their_vote():
    table = prototypes_of(np.array([[0, 0.4], [0, 0.5], [1, 0.5]]), 3, np.random.default_rng(0))
    votes = np.array([[0.3, 0.3, 0.4]])
    assert table.winners(votes) == [1]
    assert table.model_copy(update={"are_prototypes": False}).winners(votes) == [2]


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "grey palette", "colour palette"])
def test_ids_are_the_same_however_a_mask_is_saved(tmp_path, mode):
    ids = np.array([[0, 4, 2]], np.uint8)
    image = Image.fromarray(ids)
    if mode == "grey palette":
        image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
        image.putpalette(np.repeat(ids, 3).tobytes())
    elif mode == "colour palette":
        image.putpalette(bytes(range(0, 240, 16)))
    else:
        image = image.convert(mode)
    pair = Pair(tmp_path / "Image/a.png")
    pair.labels.parent.mkdir()
    image.save(pair.labels)
    np.testing.assert_array_equal(pair.stored_ids(), ids)


def test_a_stray_pixel_decides_neither_the_encoding_nor_the_draws(tmp_path):
    counts = np.zeros((10, 256), int)
    counts[:, 2], counts[3, 16] = 10_000, 1
    with pytest.raises(GlowkitError, match=r"3_222\.png.*set mio_encoding"):
        guess_encoding([Pair(tmp_path / f"cars/Image/{n}.png") for n in range(10)], counts)
    np.testing.assert_allclose(picture_chances(counts, 1), 0.1, rtol=1e-3)


def test_credits_stay_text_in_a_spreadsheet(sample_dataset, tmp_path):
    dataset = glowkit.open_dataset(sample_dataset.folder)
    column, titles = dataset.records.column_names.index("title"), ["=1+1", "-a", "é=", None]
    dataset.records = dataset.records.set_column(column, "title", [titles])
    glowkit.export(dataset, tmp_path / "mio")
    assert list(pd.read_csv(tmp_path / "mio/credits.csv").title[:3]) == ["'=1+1", "'-a", "é="]
