import json

import pytest
from support.evaluation_tools import NO_NETWORKS

import glowkit
from glowkit.evaluation.settings import StudySettings
from glowkit.evaluation.study import VARIANTS


def test_bad_input_is_refused_before_any_work(tmp_path):
    with pytest.raises(glowkit.GlowkitError, match="stepz: no such setting"):
        glowkit.study(tmp_path, settings={"training": {"stepz": 1}})
    with pytest.raises(glowkit.GlowkitError, match="not to a URL"):
        glowkit.study("s3://bucket/study")
    assert not list(tmp_path.iterdir())


def test_the_study_runs_and_resumes(tmp_path):
    brief = {"steps": 2, "batch_size": 1}
    settings = StudySettings(
        count=3,
        preset="tiny",
        curation={
            "render": {"resolution": 32, "samples": 1},
            "luminous": {"max_ratio": 0.98},
            "split": {"test": 0.7, "validation": 0},
        },
        training=brief | {"workers": 0, "autoencoder": brief, "strength": brief},
        evaluation={"networks": NO_NETWORKS, "count": 1, "texture_size": 64, "glare": False},
    )
    text = glowkit.study(tmp_path, settings=settings, progress=False)
    assert text == (tmp_path / "results.md").read_text()
    assert f"| {' | '.join(VARIANTS)} | no emission |" in text and "not comparable" in text

    used = [
        json.loads((tmp_path / "checkpoints" / name / "emission-settings.json").read_text())
        for name in VARIANTS
    ]
    ablations = [(it["loss"]["dice_weight"], it["references"]["disentangle"]) for it in used]
    assert ablations == [(0.1, True), (0, True), (0.1, False)]

    def work():
        patterns = "checkpoints/*/training/*.safetensors", "scores/**/*.glb", "dataset/views/*"
        return {path: path.stat().st_mtime_ns for each in patterns for path in tmp_path.glob(each)}

    before = work()
    assert glowkit.study(tmp_path, settings=settings.model_dump(), progress=False) == text
    assert work() == before
