from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree

import glowkit
from glowkit.evaluation.cases import listed_ids
from glowkit.evaluation.segmenter_benchmark import CONSTANT, score_on_assets
from glowkit.evaluation.settings import EvaluationSettings
from glowkit.geometry.cameras import decode_positions
from glowkit.models.segmenter.predictor import Segmenter
from glowkit.training.segmenter.labelled_pictures import prototypes_of
from glowkit.training.segmenter.task import best_trust

NO_CLIP = {"networks": {"clip": None}, "texture_size": 128}


class Oracle:
    """In the pipeline's place: each texel takes the class of the nearest true pixel."""

    def __init__(self, asset):
        views = asset.views.values()
        self._values = np.concatenate([it.metallic_roughness[it.mask > 0] for it in views])
        self._points = decode_positions(np.concatenate([it.position[it.mask > 0] for it in views]))
        table = prototypes_of(self._values, 8, np.random.default_rng(0))
        self.segmenter = SimpleNamespace(labels=table)

    def classify(self, prepared_mesh, *_):
        nearest = KDTree(self._points).query(prepared_mesh.atlas.points)[1]
        return self.segmenter.labels.nearest(self._values[nearest]) - 1, None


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
    settings = EvaluationSettings(count=2, relight={"light": None}, **NO_CLIP)
    pictures, assets = (
        glowkit.evaluate(mio_segmenter, data, tmp_path, "all", settings, progress=False)
        for data in (mio_folder, sample_dataset)
    )
    assert len(pictures.scores) == len(list(mio_folder.glob("*/*/Image/*")))
    assert pictures.scores["accuracy"].mean() > 0.4 and 0 < pictures.value("miou") < 1
    assert len(assets.scores) == 2 and 0 < assets.value("roughness_mae") < 0.5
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
