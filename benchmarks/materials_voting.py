"""What voting and region unification each add, with true labels in place of the network.

    python benchmarks/materials_voting.py ASSET... [--metal-only]

True classes are MIO's derived labels, or else its class nearest in value. Blotches make 20% of
the visible surface wrong: the same ones in every view, or others in each.
"""

import argparse
from pathlib import Path

import numpy as np
from harness.spoilt_labels import BLOTCH_RADIUS, Blotches, counter_of, visible_points

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.load import load_scene
from glowkit.inference.materials.voting import voting_views
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import MeshSettings, VotingSettings
from glowkit.manifests.labels import IGNORE, MIO, derived_labels

CLASSES = len(MIO.classes)
# A small part has under this share of the visible surface.
SMALL = 0.02
PATTERNS = len(voting_views())


def score(path, radius, metal_only):
    """(mistakes, stage, 2): the share that is right of the visible surface, and of small parts."""
    scene = load_scene(path)
    prepared = PreparedMesh.prepare(scene, MeshSettings(texture_size=512))
    atlas, colour, values = (
        prepared.atlas,
        MaterialSampler.base_colour(scene),
        MaterialSampler.metallic_roughness(scene),
    )
    names = [material.get("name", "") for material in scene.tree["materials"]]

    def truth(faces, weights):
        own = values.at(faces, weights)[:, [2, 1]]
        if metal_only:
            return (own[:, 0] > 0.5).astype(int)
        derived = derived_labels(names, scene.mesh.face_materials[faces], own[:, 0])
        return np.where(derived == IGNORE, MIO.nearest(own), derived) - 1

    visible = visible_points(prepared.rasteriser)
    patterns = [Blotches(visible, 0.2, CLASSES, seed, radius) for seed in range(PATTERNS)]
    true, parts = truth(atlas.faces, atlas.weights), atlas.surface.parts[atlas.faces]
    rows = []
    for pattern_count in (0, PATTERNS, 1):

        def found(faces, weights, points, view, count=pattern_count):
            classes = truth(faces, weights)
            return patterns[view % count].spoil(classes, points) if count else classes

        counter = counter_of(prepared, colour, CLASSES, found, side=128)
        voted, seen = counter.count(VotingSettings(unify=False))
        stages = found(atlas.faces, atlas.weights, atlas.points, 0), voted
        stages += (counter.count(VotingSettings())[0],)
        areas = atlas.texel_areas() * seen
        is_small = (np.bincount(parts, areas) < SMALL * areas.sum())[parts]
        shares = [each / (each.sum() or np.nan) for each in (areas, areas * is_small)]
        rows.append([[(stage == true) @ share for share in shares] for stage in stages])
    return np.array(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("assets", nargs="+", type=Path)
    parser.add_argument("--radius", type=float, default=BLOTCH_RADIUS)
    parser.add_argument("--metal-only", action="store_true", help="Two true classes: metal or not.")
    arguments = parser.parse_args()
    scores = []
    for asset in arguments.assets:
        scores.append(score(asset, arguments.radius, arguments.metal_only))
        print(f"{asset.parent.name}/{asset.name}: {scores[-1][-1, -1, 0]:.1%}", flush=True)
    print(f"{len(scores)} assets; right, of the visible surface (and of small parts)")
    print(f"{'':24}{'one view':16}{'voting':16}and unification")
    mistakes = ("no blotches", "others in each view", "the same in every view")
    for name, row in zip(mistakes, np.nanmean(scores, axis=0), strict=True):
        print(f"{name:24}" + "".join(f"{f'{whole:.1%} ({small:.1%})':16}" for whole, small in row))
