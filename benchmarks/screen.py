"""Score the geometric screen and the fingerprints against a folder's labels.

The index has the columns name, file (relative to the index), objects (single, multiple or empty),
expected (accepted, rejected or empty) and twin_of. Exits 1 if a target is missed.
"""

import argparse
import csv
import sys
from collections.abc import Iterable
from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np
from tqdm import tqdm

from glowkit.assets.asset_file import AssetFile
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.curation_stages.screen import ScreenSettings, check_clusters
from glowkit.curation_stages.stage import Rejection
from glowkit.geometry.fingerprint import fingerprints
from glowkit.rendering.jobs import Inspection, InspectJob
from glowkit.rendering.supervisor import Blender

FEWEST_CAUGHT = 4
MOST_FALSE_ALARMS = 1

Index = dict[str, dict[str, str]]  # rows by name


def inspect_all(index: Index, folder: Path) -> dict[str, Inspection]:
    """Of the assets that load and have a surface."""
    inspections = {}
    with closing(Blender(Limits())) as blender:
        for name, row in tqdm(index.items(), unit="asset", disable=None):
            try:
                inspections[name] = blender.run(InspectJob(AssetFile(folder / row["file"], folder)))
            except AssetError as error:
                tqdm.write(f"{name} failed ({error.reason}): {error.detail}")
    return {name: each for name, each in inspections.items() if each.shape_descriptor}


def is_rejected(inspection: Inspection) -> bool:
    assert inspection.clusters
    try:
        check_clusters(inspection.clusters, ScreenSettings())
    except Rejection:
        return True
    return False


def score_screen(index: Index, inspections: dict[str, Inspection]) -> bool:
    def labelled(column: str, label: str) -> set[str]:
        return {name for name, row in index.items() if row[column] == label}

    single, multiple = labelled("objects", "single"), labelled("objects", "multiple")
    rejected = {name for name, inspection in inspections.items() if is_rejected(inspection)}
    caught, false_alarms = rejected & multiple, rejected & single
    lost = rejected & labelled("expected", "accepted")

    print(f"Geometric screen, on {len(single)} labelled single and {len(multiple)} multiple")
    print(f"  precision: {share(len(caught), len(caught | false_alarms))}")
    print(f"  recall: {share(len(caught), len(multiple))}")
    show("caught", caught)
    show("misses", multiple - caught)
    show("false alarms", false_alarms)
    show("rejected, but expected to be accepted", lost)
    show("rejected, with no label", rejected - single - multiple)
    show("not measured", index.keys() - inspections.keys())
    return len(caught) >= FEWEST_CAUGHT and len(false_alarms) <= MOST_FALSE_ALARMS and not lost


def score_fingerprints(index: Index, inspections: dict[str, Inspection]) -> bool:
    descriptors = {name: each.shape_descriptor or () for name, each in inspections.items()}
    fingerprint = dict(zip(descriptors, fingerprints([*descriptors.values()]), strict=True))
    distance = {
        (one, other): np.abs(np.subtract(descriptors[one], descriptors[other])).max()
        for one, other in combinations(sorted(descriptors), 2)
    }
    original = {name: row["twin_of"] or name for name, row in index.items()}
    twins = {(a, b) for a, b in combinations(sorted(index), 2) if original[a] == original[b]}
    matched = {(a, b) for a, b in distance if fingerprint[a] == fingerprint[b]}
    # An index can overlook a copy. An equal triangle count is evidence apart from the fingerprint.
    triangles = {name: each.summary.triangle_count for name, each in inspections.items()}
    copies = {(a, b) for a, b in matched - twins if triangles[a] == triangles[b]}
    unrelated = distance.keys() - twins - copies

    print(f"Fingerprints, of {len(descriptors)} assets")
    print(f"  twins that share one: {share(len(twins & matched), len(twins))}")
    show("twins that do not", map(" and ".join, twins - matched))
    show("unlabelled copies, with equal triangle counts", map(" and ".join, copies))
    show("unrelated pairs that share one", map(" and ".join, unrelated & matched))
    for title, extreme, pairs in (
        ("largest twin", max, twins & distance.keys()),
        ("smallest unrelated", min, unrelated),
    ):
        if pair := extreme(pairs, key=distance.__getitem__, default=None):
            print(f"  {title} distance: {distance[pair]:.2g} ({' and '.join(pair)})")
    return twins <= matched and not unrelated & matched


def share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} ({part} of {whole})" if whole else "undefined"


def show(title: str, names: Iterable[str]) -> None:
    print(f"  {title}: {', '.join(sorted(names)) or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("index", type=Path, metavar="INDEX_CSV")
    path = parser.parse_args().index.absolute()
    if not path.is_file():
        parser.error(f"{path} is not a file")
    with path.open(newline="", encoding="utf-8-sig") as file:
        index = {row["name"]: row for row in csv.DictReader(file)}
    inspections = inspect_all(index, path.parent)
    if not all([score_screen(index, inspections), score_fingerprints(index, inspections)]):
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
