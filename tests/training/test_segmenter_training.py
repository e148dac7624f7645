from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support.training_tools import curve

import glowkit
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.load import load_scene
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.surface import Surface
from glowkit.imaging.scores import psnr
from glowkit.inference.materials.voting import view_picture
from glowkit.manifests.labels import MIO
from glowkit.models.segmenter.network import resized_sam, untrained_sam
from glowkit.models.segmenter.predictor import Segmenter
from glowkit.rendering.rasteriser import Rasteriser
from glowkit.training.presets import preset_settings
from glowkit.training.segmenter.labelled_pictures import open_pictures, squared

TINY = preset_settings("materials", "tiny")


def train(data, out, **settings):
    return glowkit.train("materials", data, out, "tiny", settings, progress=False)


def weights_of(folder):
    return load_file(folder / "segmenter.safetensors") | load_file(folder / "sam/model.safetensors")


def test_the_paper_preset_is_the_papers():
    paper = preset_settings("materials", "paper")
    assert (paper.resolution, paper.batch_size, paper.steps) == (1024, 8, 80_000)
    assert (paper.learning_rate, paper.weight_decay, paper.freeze_sam) == (6e-5, 0.01, False)
    small = preset_settings("materials", "small")
    assert small.start_from == paper.start_from == "facebook/sam-vit-base"


def test_the_network_sees_the_same_pictures_in_training_and_in_use(
    sample_dataset, mio_folder, mio_segmenter
):
    """Blender's maps and their export, against Embree's view of the source file."""
    segmenter = Segmenter.from_pretrained(mio_segmenter)
    shards, exported = open_pictures(sample_dataset, TINY), open_pictures(mio_folder, TINY)
    pairs = {pair.picture.stem: pair for pair in exported.training}
    for asset_id in dict(shards.training):
        scene = load_scene(Path(sample_dataset[asset_id].record["source_uri"]))
        rasteriser, colour = (
            Rasteriser(Surface.frame(scene.mesh)),
            MaterialSampler.base_colour(scene),
        )
        used, stored, written = [], [], []
        for name, camera in VIEWS.items():
            used.append(segmenter.network_input(view_picture(rasteriser.view(camera, 32), colour)))
            stored.append(squared(*shards.read((asset_id, name)), 32)[0])
            written.append(squared(*exported.read(pairs[f"{asset_id}_{name}"]), 32)[0])
        used, stored, written = map(np.stack, (used, stored, written))
        np.testing.assert_allclose(written, stored, atol=0.6 / 255)
        on_object = stored < 1
        # The bar is one that the same views without their shading fail.
        views = sample_dataset[asset_id].views
        flat = [1 + (views[name].albedo - 1) * views[name].mask[..., None] for name in VIEWS]
        flat = np.moveaxis(flat, 3, 1)
        likeness = psnr(used[on_object], stored[on_object])
        assert likeness > 26 > psnr(flat[on_object], stored[on_object])


def test_it_learns_from_an_exported_folder_and_stores_the_table(mio_segmenter):
    losses = list(curve(mio_segmenter, "materials/loss").values())
    assert np.mean(losses[-10:]) < 0.5 * losses[0]
    assert Segmenter.from_pretrained(mio_segmenter).labels == MIO


def test_a_metaclass_narrows_the_classes(mio_segmenter):
    segmenter = Segmenter.from_pretrained(mio_segmenter)
    picture = np.random.default_rng(0).random((8, 8, 3)).repeat(4, 0).repeat(4, 1)
    is_plant = MIO.allowed("plant")
    assert not is_plant[segmenter.votes(picture, 32).argmax(axis=2)].all()
    assert is_plant[segmenter.votes(picture, 32, "plant").argmax(axis=2)].all()


def test_a_resumed_run_equals_an_unbroken_one(sample_dataset, tmp_path):
    # The schedule must not depend on where the first run stops.
    whole = train(sample_dataset, tmp_path / "whole", steps=4, cycle_steps=4)
    early = weights_of(train(sample_dataset, tmp_path / "parts", steps=2, cycle_steps=4))
    resumed = weights_of(train(sample_dataset, tmp_path / "parts", steps=4, cycle_steps=4))
    torch.testing.assert_close(resumed, weights_of(whole), atol=0, rtol=0)
    name = "vision_encoder.layers.0.mlp.lin1.weight"
    assert not torch.equal(early[name], resumed[name])
    table = Segmenter.from_pretrained(whole).labels
    assert table.values[:, 0].min() < 0.1 and table.values[:, 0].max() > 0.9
    with pytest.raises(glowkit.GlowkitError, match="was trained with prototypes=6"):
        train(sample_dataset, whole, steps=4, cycle_steps=4, prototypes=3)
    with pytest.raises(glowkit.GlowkitError, match="trained on a MIO folder"):
        table.allowed("car")


def test_it_goes_on_from_a_checkpoint_with_other_classes(sample_dataset, mio_segmenter, tmp_path):
    changes = {"start_from": str(mio_segmenter), "steps": 1, "learning_rate": 1e-9}
    new = weights_of(train(sample_dataset, tmp_path, gradient_checkpointing=True, **changes))
    for name, old in weights_of(mio_segmenter).items():
        if "classifier" in name:
            assert (len(old), len(new[name])) == (15, 7)
        elif "colour_path" not in name:
            torch.testing.assert_close(new[name], old)


def test_a_resized_sam_keeps_its_weights_and_its_near_offsets():
    sam = untrained_sam()
    table = sam.vision_encoder.layers[1].attn.rel_pos_h
    table.data = torch.arange(15.0)[:, None].expand_as(table)
    encoder = resized_sam(sam, 32, 4).vision_encoder
    assert encoder.pos_embed.shape == (1, 4, 4, 32)
    assert encoder.layers[1].attn.rel_pos_h[:, 0].tolist() == [4, 5, 6, 7, 8, 9, 10]
    assert encoder.layers[3].mlp.lin1.weight.equal(sam.vision_encoder.layers[3].mlp.lin1.weight)
    with pytest.raises(glowkit.GlowkitError, match="this SAM has 4"):
        resized_sam(sam, 32, 5)
