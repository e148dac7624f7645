"""Score a segmenter on a dataset's test split: its real and its generated assets apart.

    python benchmarks/materials_learns.py DATASET CHECKPOINT GENERATED OUT [--set KEY=VALUE]...

GENERATED is the folder that `glowkit samples` wrote. Copies of one shape count once.
"""

import argparse
from pathlib import Path

import glowkit
from glowkit.evaluation.settings import EvaluationSettings
from glowkit.manifests.reader import Dataset


class Part(Dataset):
    """Lists only these rows of a dataset."""

    def __init__(self, whole, rows):
        self.folder, self.settings, self._whole = whole.folder, whole.settings, whole
        self.records = whole.records.take(rows)

    def __getitem__(self, asset_id):
        return self._whole[asset_id]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("dataset", "checkpoint", "generated", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    settings = EvaluationSettings.load(None, arguments.set)
    dataset = glowkit.open_dataset(arguments.dataset)
    shapes = dataset.records.to_pandas().drop_duplicates("geometry_fingerprint")
    is_generated = shapes["source_uri"].str.startswith(f"{arguments.generated.resolve()}/")
    for kind, rows in (("real", ~is_generated), ("generated", is_generated)):
        part, out = Part(dataset, shapes.index[rows].to_numpy()), arguments.out / kind
        print(kind, glowkit.evaluate(arguments.checkpoint, part, out, "test", settings).markdown())


if __name__ == "__main__":
    main()
