from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree
from support.texturing_tools import RedIsMetal

import glowkit
from glowkit.evaluation.cases import listed_ids
from glowkit.evaluation.segmenter_benchmark import CONSTANT, score_on_assets, score_on_pictures
from glowkit.evaluation.settings import EvaluationSettings
from glowkit.geometry.cameras import decode_positions
from glowkit.inference.materials.material_pipeline import MaterialPipeline
from glowkit.manifests.labels import IGNORE, MIO
from glowkit.models.segmenter.predictor import Segmenter
from glowkit.training.segmenter.labelled_pictures import prototypes_of
from glowkit.training.segmenter.task import best_trust

NO_CLIP = {"networks": {"clip": None}, "texture_size": 128}
METAL, WOOD = MIO.label("metal"), MIO.label("wood")


class Oracle:
    """In the pipeline's place: each texel takes the class of the nearest true pixel."""

    def __init__(self, asset):
        views = asset.views.values()
        self._values = np.concatenate([it.metallic_roughness[it.mask > 0] for it in views])
        self._points = decode_positions(np.concatenate([it.position[it.mask > 0] for it in views]))
        table = prototypes_of(self._values, 8, np.random.default_rng(0))
        self.segmenter = SimpleNamespace(labels=table)

    def classify(self, mesh, *_):
        nearest = KDTree(self._points).query(mesh.atlas.points)[1]
        return self.segmenter.labels.nearest(self._values[nearest]) - 1, None


class AllIsWood(RedIsMetal):
    def votes(self, picture, side, metaclass=None):
        return super().votes(0 * picture, side)


def test_pictures_get_the_miou_worked_out_by_hand(tmp_path):
    """Each picture has eight stripes. The segmenter says metal for the first `red` of them."""
    pictures = {
        "cars": (4, [METAL] * 6 + [IGNORE, 0]),
        "furniture": (1, [WOOD] * 5 + [MIO.label("fabric")] * 3),
    }
    for metaclass, (red, labels) in pictures.items():
        colours = [(255, 0, 0)] * red + [(0, 0, 255)] * (8 - red)
        for name, stripes in (("Image/a.png", colours), ("GT/a_222.png", labels)):
            (path := tmp_path / "test" / metaclass / name).parent.mkdir(parents=True)
            Image.fromarray(np.uint8([stripes] * 8)).save(path)
    result = score_on_pictures(RedIsMetal(8), tmp_path, "test", "current", False)
    assert result.scores["accuracy"].tolist() == pytest.approx([4 / 6, 4 / 8])
    # The terms are the IoUs of metal, wood and fabric.
    assert result.value("car_miou") == pytest.approx((4 / 6 + 0) / 2)
    assert result.value("furniture_miou") == pytest.approx((0 + 4 / 8 + 0) / 3)
    assert result.value("miou") == pytest.approx((4 / 7 + 4 / 10 + 0) / 3)


def test_a_constant_answer_gets_its_distance_from_the_true_maps(sample_dataset):
    settings = EvaluationSettings(count=1, relight={"light": None}, **NO_CLIP)
    pipeline = MaterialPipeline(AllIsWood(8))
    result = score_on_assets(pipeline, sample_dataset, "all", settings, "cpu", False)
    views = sample_dataset[result.scores["asset_id"][0]].views.values()
    true = np.concatenate([view.metallic_roughness[view.mask > 0] for view in views])
    for name, errors in zip(
        ("metallic", "roughness"), (true - MIO.values[WOOD - 1]).T, strict=True
    ):
        assert result.value(f"{name}_mae") == pytest.approx(np.abs(errors).mean(), abs=1e-3)
        assert result.value(f"{name}_rmse") == pytest.approx(np.mean(errors**2) ** 0.5, abs=1e-3)


def test_true_classes_beat_the_constant_in_maps_and_relit(sample_dataset):
    settings = EvaluationSettings(count=1, relight={"samples": 4}, **NO_CLIP)
    [asset_id] = listed_ids(sample_dataset, "all", settings)
    oracle = Oracle(sample_dataset[asset_id])
    result = score_on_assets(oracle, sample_dataset, "all", settings, "cpu", False)
    for metric in ("roughness_mae", "roughness_rmse"):
        assert result.value(metric) < 0.7 * result.value(metric, CONSTANT)
    for metric in ("reference_psnr", "novel_psnr", "novel_ssim"):
        assert result.value(metric) > result.value(metric, CONSTANT)
    assert result.value("miou") == result.value("other_miou") > 0.4
    assert "| CLIP, novel ↑ | unavailable |" in result.markdown()


def test_a_checkpoint_is_scored_on_pictures_and_on_assets(
    mio_segmenter, mio_folder, sample_dataset, tmp_path
):
    settings = {"count": 2, "relight": {"light": None}, **NO_CLIP}
    pictures, assets = (
        glowkit.evaluate(mio_segmenter, data, tmp_path, "all", settings, progress=False)
        for data in (mio_folder, sample_dataset)
    )
    assert len(pictures.scores) == len(list(mio_folder.glob("*/*/Image/*")))
    assert pictures.scores["accuracy"].mean() > 0.4
    assert len(assets.scores) == 2 and assets.value("roughness_mae") < 0.5
    assert "Relit scores are unavailable" in (tmp_path / "results.md").read_text()


@pytest.mark.parametrize(("right", "trust"), [(1, 1), (0.75, 0.5), (0.5, 0), (0.2, 0)])
def test_trust_is_what_a_sure_network_earns_over_a_coin(right, trust):
    by_network = (np.arange(100) < 100 * right).astype(float)
    assert best_trust(by_network, np.full(100, 0.5)) == pytest.approx(trust, abs=0.01)


def test_votes_lean_on_the_prior_as_far_as_unseen_assets_ask(sample_dataset, tmp_path):
    dataset = glowkit.open_dataset(sample_dataset.folder)
    column = dataset.records.schema.get_field_index("split")
    splits = [["train"] * 2 + ["validation"] * 2]
    dataset.records = dataset.records.set_column(column, "split", splits)
    glowkit.train("materials", dataset, tmp_path, "tiny", progress=False)
    segmenter = Segmenter.from_pretrained(tmp_path)
    config, votes = segmenter.network.config, segmenter.votes(np.zeros((32, 32, 3)), 32)
    assert config.trust < 0.99 and sum(config.prior) == pytest.approx(1)
    np.testing.assert_allclose(votes.sum(axis=2), 1, atol=1e-5)
    assert (votes >= (1 - config.trust) * np.array(config.prior) - 1e-6).all()
