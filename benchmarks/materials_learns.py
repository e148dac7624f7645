"""Score a segmenter on a dataset's unseen assets, through the whole of `glowkit materials`.

    python benchmarks/materials_learns.py DATASET CHECKPOINT GENERATED [--split validation]

GENERATED is the folder that `glowkit samples` wrote; the other assets count as real. The assets'
source files must be where they were curated from. Errors are against each file's own metallic and
roughness, over the surface that the views see, and every asset counts alike. Copies of one shape
count once.
"""

import argparse
from pathlib import Path

import numpy as np

import glowkit
from glowkit.geometry.scores import class_ious, confusion_matrix
from glowkit.inference.settings import MaterialSettings

POINTS = 20_000


def true_and_found(segmented):
    """Metallic and roughness at points spread evenly over the visible surface."""
    atlas = segmented.workpiece.atlas
    areas = atlas.texel_areas() * segmented.seen
    texels = np.random.default_rng(0).choice(len(areas), POINTS, p=areas / areas.sum())
    true = segmented.before.at(atlas.faces[texels], atlas.weights[texels])[:, [2, 1]]
    return true, segmented.table.values[segmented.classes[texels]]


def trained_values(dataset):
    random = np.random.default_rng(0)
    seen = (
        np.concatenate([view.metallic_roughness[view.mask > 0] for view in asset.views.values()])
        for asset in dataset.values()
        if asset.split == "train"
    )
    return np.concatenate([random.choice(values, 1000) for values in seen])


def report_errors(true, found, trained):
    """`true` and `found` are (assets, points, 2)."""
    print(f"{'':42}metallic  roughness")
    for name, power, centre in (("MAE", 1, np.median), ("RMSE", 2, np.mean)):
        guesses = {
            "segmenter": found,
            "best constant of the training split": centre(trained, axis=0),
            "best constant of these assets": centre(true, axis=(0, 1)),
        }
        for guess, values in guesses.items():
            errors = (np.abs(true - values) ** power).mean(axis=(0, 1)) ** (1 / power)
            print(f"{name:5}{guess:37}{errors[0]:8.3f}{errors[1]:11.3f}")


def report_ious(true, found, table):
    true_classes, found_classes = (table.nearest(each).ravel() - 1 for each in (true, found))
    confusion = confusion_matrix(true_classes, found_classes, len(table.classes))
    ious = class_ious(confusion)
    for name, share, iou in zip(table.names, confusion.sum(axis=1), ious, strict=True):
        print(f"{name:34}{share / confusion.sum():6.1%} of the surface, IoU {iou:.2f}")
    print(f"mIoU {np.nanmean(ious):.3f}, accuracy {confusion.trace() / confusion.sum():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("dataset", "checkpoint", "generated"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    arguments = parser.parse_args()
    dataset = glowkit.open_dataset(arguments.dataset)
    pipeline = glowkit.MaterialPipeline.from_pretrained(arguments.checkpoint)
    results = {"real": [], "generated": []}
    by_shape = {asset.record["geometry_fingerprint"]: asset for asset in dataset.values()}
    for asset in by_shape.values():
        if asset.split == arguments.split:
            path = Path(asset.record["source_uri"])
            true, found = true_and_found(pipeline(path, MaterialSettings(texture_size=512)))
            is_generated = path.resolve().is_relative_to(arguments.generated.resolve())
            results["generated" if is_generated else "real"].append((true, found))
            errors = np.abs(true - found).mean(axis=0)
            print(f"{path.parent.name}/{path.name}: {errors[0]:.3f} {errors[1]:.3f}", flush=True)
    trained = trained_values(dataset)
    for kind, pairs in results.items():
        if pairs:
            print(f"\n{len(pairs)} {kind} assets of the {arguments.split} split")
            true, found = np.stack(pairs, axis=1)
            report_errors(true, found, trained)
            if kind == "generated":
                report_ious(true, found, pipeline.segmenter.labels)


if __name__ == "__main__":
    main()
