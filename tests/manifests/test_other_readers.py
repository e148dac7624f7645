"""The folder, as it is, in tools that know nothing of glowkit."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.sharing_tools import MARKUP, OTHER_ROWS

from glowkit.imaging.scores import psnr

ROW_COUNTS = {"manifest": OTHER_ROWS + 4, "views": 40, "assets": 4, "previews": 4}


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    import datasets  # Slow to import.

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return lambda *names, **options: datasets.load_dataset(
        *map(str, names), cache_dir=str(tmp_path / "cache"), **options
    )


@pytest.mark.parametrize("table", ROW_COUNTS)
def test_pandas_arrow_and_duckdb_read_each_table(varied, table):
    folder = f"{varied.folder}/{table}"
    in_duckdb = duckdb.read_parquet(f"{folder}/*.parquet").fetchall()
    counts = {len(pd.read_parquet(folder)), len(pq.read_table(folder)), len(in_duckdb)}
    assert counts == {ROW_COUNTS[table]}


def test_datasets_shows_previews_as_images(varied, load_dataset):
    splits = load_dataset(varied.folder)
    assert splits.num_rows == {"train": 3, "test": 1}
    row = splits["train"][0]
    assert row["title"] == MARKUP

    def blocks(picture):
        """Lossy WebP halves the resolution of colour."""
        return (picture[..., :3] * picture[..., 3:]).reshape(8, 4, 8, 4, 3).mean(axis=(1, 3))

    for row in [*splits["train"], *splits["test"]]:
        view = varied[row["asset_id"]].views[row["view"]]
        shown = blocks(np.asarray(row["image"]) / 255)
        assert psnr(shown, blocks(view.reference("environment", row["strength"]))) > 32


@pytest.mark.parametrize("table", ["manifest", "views", "assets"])
def test_datasets_loads_the_other_tables(varied, load_dataset, table):
    assert len(load_dataset(varied.folder, table, split="train")) == ROW_COUNTS[table]


def test_previews_load_under_a_card_of_the_users_own(varied, load_dataset, tmp_path):
    folder = shutil.copytree(varied.folder, tmp_path / "dataset")
    (folder / "README.md").write_text("# Mine")
    assert load_dataset(folder, data_dir="previews")["test"][0]["image"].size == (32, 32)
