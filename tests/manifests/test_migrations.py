import json

import pytest
from support.dataset_numbers import dataset_numbers

import glowkit


def assert_reads_as_stored(folder, pytestconfig):
    stored = pytestconfig.rootpath / "tests/data/format-1/dataset-numbers.json"
    expected = json.loads(
        stored.read_text(), parse_float=lambda text: pytest.approx(float(text), 1e-5)
    )
    assert dataset_numbers(glowkit.open_dataset(folder)) == expected


def test_a_format_1_dataset_gives_the_numbers_of_the_reader_that_wrote_it(format_1, pytestconfig):
    assert_reads_as_stored(format_1, pytestconfig)
