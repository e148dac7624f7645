"""What parts are made of: a name, PBR values, and the grain that makes each recognisable."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glowkit.samples.canvas import Canvas, Colour, Surface

Grain = Callable[[Canvas, Surface], None]


@dataclass(frozen=True)
class Material:
    name: str
    colour: Colour
    metallic: float
    roughness: float
    grain: Grain

    def paint(self, canvas: Canvas) -> Surface:
        surface = Surface(canvas, self.colour, self.metallic, self.roughness)
        self.grain(canvas, surface)
        return surface


def brushed(canvas: Canvas, surface: Surface) -> None:
    streaks = canvas.noise(0.9, 0.014)
    surface.shade(0.04 * streaks + 0.035 * canvas.noise(0.3) + 0.08 * _near_edge(canvas, 0.01))
    surface.roughness += 0.035 * streaks


def chipped(canvas: Canvas, surface: Surface) -> None:
    """Grime gathers near the edges, where the paint also wears through to steel."""
    stains = canvas.noise(0.3)
    grime = _near_edge(canvas, 0.06) * np.clip(0.6 + 0.4 * canvas.noise(0.05, 0.3), 0, 1.5)
    surface.shade(0.025 * stains - 0.16 * grime)
    surface.roughness += 0.02 * stains + 0.1 * grime
    wear = canvas.noise(0.05) + 2.6 * _near_edge(canvas, 0.014)
    surface.cover(np.clip(3 * (wear - 2.9), 0, 1), (0.6, 0.6, 0.62), metallic=1, roughness=0.35)


def wood(canvas: Canvas, surface: Surface) -> None:
    upright = canvas.height > canvas.width or canvas.outline == "sleeve"
    board = canvas.transposed() if upright else canvas
    rings = np.sin(board.y * 130 + 2.4 * board.noise(1.6, 0.25))
    fibres = board.noise(0.5, 0.016)
    figure = 0.05 * fibres + 0.06 * board.noise(1.2, 0.12) - 0.17 * np.maximum(rings, 0) ** 2
    figure = figure.T if upright else figure
    surface.shade(figure - 0.1 * _near_edge(canvas, 0.02))
    surface.roughness -= 0.3 * figure


def moulded(canvas: Canvas, surface: Surface) -> None:
    haze = canvas.noise(0.6)
    surface.shade(0.014 * haze + 0.008 * canvas.noise(0.01) - 0.06 * _near_edge(canvas, 0.03))
    surface.roughness += 0.015 * haze


def ribbed(canvas: Canvas, surface: Surface) -> None:
    surface.shade(0.16 * np.sin(canvas.x * 170) + 0.07 * canvas.noise(0.08))


def polished(canvas: Canvas, surface: Surface) -> None:
    smudges = canvas.noise(0.4)
    surface.shade(0.02 * smudges + 0.15 * canvas.y / canvas.height)
    surface.roughness += 0.008 * smudges


def woven(canvas: Canvas, surface: Surface) -> None:
    threads = canvas.noise(0.15, 0.006) + canvas.noise(0.006, 0.15)
    surface.shade(0.055 * threads + 0.07 * np.sin(canvas.x * 210) * np.sin(canvas.y * 210))


def stitched(canvas: Canvas, surface: Surface) -> None:
    creases = np.exp(-4 * np.abs(canvas.noise(0.06)))
    surface.shade(0.07 * canvas.noise(0.2) - 0.18 * creases + 0.25 * _near_edge(canvas, 0.012))
    surface.roughness += 0.1 * creases
    seam = canvas.inside(np.abs(canvas.edge_distance() - 0.035) - 0.002)
    surface.cover(seam * (np.sin((canvas.x + canvas.y) * 200) > -0.3), (0.82, 0.72, 0.54))


def glazed(canvas: Canvas, surface: Surface) -> None:
    runs = canvas.noise(0.08, 0.7)
    surface.shade(0.025 * runs + 0.22 * canvas.y / canvas.height)
    surface.shade(-0.3 * np.clip(canvas.noise(0.015) - 2.2, 0, 1))


def thrown(canvas: Canvas, surface: Surface) -> None:
    surface.shade(0.035 * canvas.noise(1.5, 0.03) + 0.025 * canvas.noise(0.012))
    surface.cover(np.clip(0.15 * canvas.noise(0.25), 0, 1), (0.85, 0.75, 0.66))


def cast(canvas: Canvas, surface: Surface) -> None:
    grit = canvas.noise(0.014)
    surface.shade(0.06 * canvas.noise(0.2) + 0.035 * grit - 0.4 * np.clip(grit - 1.8, 0, 1))
    surface.roughness += 0.02 * grit


def bricked(canvas: Canvas, surface: Surface) -> None:
    length, course = 0.15, 0.06
    rows, rise = np.divmod(canvas.y, course)
    columns, run = np.divmod(canvas.x + rows * length / 2, length)
    firing = canvas.rng.normal(0, 0.11, (16, 16))[rows.astype(int) % 16, columns.astype(int) % 16]
    surface.shade(firing + 0.05 * canvas.noise(0.03))
    surface.cover(canvas.inside(np.minimum(rise, run) - 0.009), (0.68, 0.65, 0.6))


def _near_edge(canvas: Canvas, falloff: float) -> np.ndarray:
    return np.exp(-np.maximum(canvas.edge_distance(), 0) / falloff)
