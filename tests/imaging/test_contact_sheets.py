import numpy as np

from glowkit.imaging.sheets import BACKGROUND, contact_sheet

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def flat(colour, height=4, width=4):
    return np.tile(np.array(colour) / 255, (height, width, 1))


def test_tiles_are_resized_and_laid_out_by_row_over_the_background():
    sheet = contact_sheet([[flat(RED), flat(GREEN, 9, 9)], [flat(BLUE), flat((*RED, 0))]], 6)
    expected = np.array([[RED, GREEN], [BLUE, BACKGROUND]]).repeat(6, 0).repeat(6, 1)
    np.testing.assert_equal(np.asarray(sheet), expected)


def test_the_reference_keeps_its_shape_and_the_legend_keeps_the_entries_that_fit():
    legend = [("#0000ff", "first"), ("#00ff00", "second"), ("#ff0000", "no room")]
    sheet = contact_sheet([[flat(RED)]], 60, reference=flat(GREEN, 10, 40), legend=legend)
    pixels = np.asarray(sheet)
    assert np.flatnonzero((pixels[:, 110] == GREEN).all(axis=1)).tolist() == [*range(15, 45)]
    assert (pixels[:, 120:180] == RED).all()
    assert [*dict.fromkeys(map(tuple, pixels[:, 185]))] == [BACKGROUND, BLUE, GREEN]
