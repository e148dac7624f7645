"""Save a picture of a curated asset: python examples/save_reference.py DATASET ASSET PICTURE.png"""

import sys
from pathlib import Path

from PIL import Image

import glowkit

dataset, source, picture = sys.argv[1:]
assets = glowkit.open_dataset(dataset).values()
[asset] = (one for one in assets if Path(one.record["source_uri"]).name == Path(source).name)
reference = asset.views["front_right"].reference("environment", strength=2)
Image.fromarray((reference * 255).round().astype("uint8")).save(picture)
