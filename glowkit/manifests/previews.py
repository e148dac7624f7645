"""The `previews` table: a small picture of each accepted asset, with a file for each split."""

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from glowkit.core import files
from glowkit.core.threads import in_threads
from glowkit.manifests.schemas import PREVIEW_FOLDER, PREVIEWS

SPLITS = ("train", "validation", "test")
ROWS_PER_GROUP = 100  # as the Hub's viewer asks of images
_FEATURES = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}


def write_previews(folder: str, records: pa.Table, read: Callable[[str], bytes]) -> dict[str, str]:
    """Returns each split's file. `read` gives the image that a record's `picture` names."""
    schema = PREVIEWS.with_metadata(PREVIEWS.metadata | _FEATURES)
    written = {}
    for split in SPLITS:
        name = f"{PREVIEW_FOLDER}/glowkit-{split}.parquet"
        rows = records.select(["picture", *schema.names[1:]]).filter(
            (pc.field("split") == split) & pc.field("picture").is_valid()
        )
        if not rows:  # `datasets` refuses an empty split.
            files.remove(f"{folder}/{name}")
            continue
        with files.writing(f"{folder}/{name}") as file, pq.ParquetWriter(file, schema) as writer:
            for start in range(0, len(rows), ROWS_PER_GROUP):
                group = rows.slice(start, ROWS_PER_GROUP).to_pydict()
                group["image"] = [{"bytes": data} for data in in_threads(read, group["picture"])]
                writer.write_table(pa.table(group, schema))
        written[split] = name
    files.remove_partials(f"{folder}/{PREVIEW_FOLDER}")
    return written
