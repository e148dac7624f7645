"""Contact sheets: grids of pictures, for previews, evaluations and training logs."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageOps

from glowkit.core.arrays import Floats
from glowkit.imaging.pictures import to_image

BACKGROUND = (56, 58, 64)
_FONT_SIZE, _LINE_HEIGHT, _LEGEND_WIDTH = 14, 22, 300


def contact_sheet(
    rows: Sequence[Sequence[Floats]] | Floats,
    side: int | None = None,
    *,
    titles: Sequence[str] = (),
    reference: Floats | None = None,
    legend: Sequence[tuple[str, str]] = (),
) -> Image.Image:
    """Lays out rows of square RGB or RGBA tiles, resized to `side` pixels if that is given.

    Each title names a row. `reference` is a picture of any shape, shown left of the grid.
    `legend` holds (colour, text) pairs, shown right of the grid for as many as fit.
    """
    side = side or len(rows[0][0])
    left = 0 if reference is None else 2 * side
    right, height = left + side * len(rows[0]), side * len(rows)
    sheet = Image.new("RGB", (right + (_LEGEND_WIDTH if legend else 0), height), BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    if reference is not None:
        panel = ImageOps.pad(to_image(reference).convert("RGBA"), (left, height))
        sheet.paste(panel, mask=panel)
        draw.text((6, 4), "reference", font_size=_FONT_SIZE)
    for row, pictures in enumerate(rows):
        for column, picture in enumerate(pictures):
            tile = to_image(picture).resize((side, side)).convert("RGBA")
            sheet.paste(tile, (left + column * side, row * side), tile)
    for row, title in enumerate(titles):
        draw.text((left + 6, row * side + 4), title, font_size=_FONT_SIZE)
    legend = legend[: height // _LINE_HEIGHT]
    for line, (colour, text) in enumerate(legend):
        top = height - _LINE_HEIGHT * (len(legend) - line)
        draw.rectangle((right, top, right + 15, top + 15), colour)
        draw.text((right + 22, top), text, font_size=_FONT_SIZE)
    return sheet
