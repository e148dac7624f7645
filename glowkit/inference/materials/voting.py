"""The views that the segmenter labels, and the vote that gives each texel one class.

This is section 5.2 of MaterialSeg3D.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.core.threads import dot, in_chunks
from glowkit.geometry.cameras import VIEWS, Camera, encode_normals
from glowkit.imaging.shading import studio_picture
from glowkit.inference.baking.baker import Baked, Baker
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import VotingSettings
from glowkit.manifests.labels import LabelTable
from glowkit.rendering.rasteriser import Raster

FIXED_CAMERAS = (VIEWS["top"], *(Camera(azimuth, 15) for azimuth in range(0, 360, 90)))
FIXED_WEIGHT = 2.0  # the paper's alpha
# A region waits for a later round if its neighbour has a match that is better by more than this.
# The unit is `colour_gap` or `crease`.
MERGE_TOLERANCE = 0.25


class VotingView(NamedTuple):
    camera: Camera
    weight: float = 1.0


def voting_views(seed: int = 0) -> list[VotingView]:
    """The paper's five fixed views, its three in each of twelve directions, and one from below."""
    tilts = np.random.default_rng(seed).uniform(0, 30, (12, 2)).tolist()
    around = [
        VotingView(Camera(30 * turn, elevation))
        for turn, (up, down) in enumerate(tilts)
        for elevation in (up, 0, -down)
    ]
    fixed = [VotingView(camera, FIXED_WEIGHT) for camera in FIXED_CAMERAS]
    return [*fixed, *around, VotingView(VIEWS["bottom"])]


def view_picture(raster: Raster, colour: MaterialSampler) -> Annotated[Floats, "h w 3"]:
    """The segmenter's picture, with a pixel for each of the raster's rays."""
    rays, camera, normals = raster.rays, raster.camera, raster.surface.normals
    away = dot(normals, camera.camera_to_world[:3, 2]) < 0
    facing = encode_normals(np.where(away[:, None], -normals, normals))
    faces, weights = rays.faces.ravel(), rays.weights.reshape(-1, 2)
    shaded = np.ones((len(faces), 3), np.float32)

    def shade(rows: slice) -> None:
        hits = rows.start + np.flatnonzero(faces[rows] >= 0)
        albedo = colour.at(faces[hits], weights.take(hits, axis=0))
        mask = np.ones(len(hits), np.float32)
        shaded[hits] = studio_picture(albedo[:, :3], facing.take(faces[hits], 0), mask, camera)

    in_chunks(shade, len(faces))
    return raster.ray_image(shaded.reshape(*rays.faces.shape, 3), background=1)


class VoteCounter:
    """Counts votes for each of the atlas's patches, at the texel nearest to its middle.

    Counting for each texel would take time and memory in proportion to texels times classes.
    """

    def __init__(self, prepared: PreparedMesh, colour: MaterialSampler, table: LabelTable) -> None:
        atlas = prepared.atlas
        self._patches, self._table = atlas.patches, table
        of_texels, sizes = self._patches.of_texels, np.bincount(self._patches.of_texels)

        self._texel_colours = np.empty((len(of_texels), 3), np.float32)

        def look_up(rows: slice) -> None:
            self._texel_colours[rows] = colour.at(atlas.faces[rows], atlas.weights[rows])[:, :3]

        in_chunks(look_up, len(of_texels))
        self._colours = _sum_by(of_texels, self._texel_colours) / sizes[:, None]
        centres = (_sum_by(of_texels, atlas.points) / sizes[:, None]).astype(np.float32)
        offsets = atlas.points - centres.take(of_texels, axis=0)
        middles = _argmin_by(of_texels, np.einsum("ta,ta->t", offsets, offsets))
        self._voters = atlas.one_per_patch(middles)
        self._areas = np.bincount(of_texels, atlas.texel_areas())
        # With the default power, the view that faces a surface would outvote all the others.
        self._baker = Baker(self._voters, prepared.rasteriser, len(table.classes), angle_power=1)

    def add(self, raster: Raster, votes: Annotated[Floats, "h w classes"], weight: float) -> None:
        self._baker.add(raster, votes, weight)

    def count(self, settings: VotingSettings) -> tuple[Integers, Flags]:
        """Returns each texel's class, and whether any view saw the texel."""
        votes = self._baker.finish()
        shares = self._unified(votes, settings) if settings.unify else votes.values
        winners = self._table.winners(shares)
        return self._for_texels(winners, settings), votes.seen[self._patches.of_texels]

    def _unified(self, votes: Baked, settings: VotingSettings) -> Floats:
        """Gives each patch the summed votes of its whole region."""
        normals = self._voters.surface.normals[self._voters.faces]
        regions = find_regions(
            self._patches.neighbours, self._colours, normals, settings.colour_gap, settings.crease
        )
        # Filled-in votes count only in a region that no view saw.
        has_votes = (np.bincount(regions, votes.seen) > 0)[regions]
        weights = (self._areas + 1e-12) * (votes.seen | ~has_votes)
        return _sum_by(regions, votes.values * weights[:, None])[regions]

    def _for_texels(self, winners: Integers, settings: VotingSettings) -> Integers:
        """Where classes meet, a texel follows the patch nearby whose colour is most like its own.

        Class borders then follow the edges in the texture, not the outlines of the patches.
        """
        of_texels = self._patches.of_texels
        classes = winners.astype(np.uint8)[of_texels]
        one, other = self._patches.neighbours.nonzero()
        differ = winners[one] != winners[other]
        on_border = np.bincount(one[differ], minlength=len(winners)) > 0
        texels = np.flatnonzero(on_border[of_texels])
        neighbours: csr_array = self._patches.neighbours

        def refine(rows: slice) -> None:
            chosen = texels[rows]
            colours, own = self._texel_colours[chosen], of_texels[chosen]
            of_pairs, nearby = neighbours[own].nonzero()
            gaps = np.linalg.norm(colours[of_pairs] - self._colours[nearby], axis=1)
            best = _argmin_by(of_pairs, gaps)
            own_gaps = np.linalg.norm(colours - self._colours[own], axis=1)
            # The gain must be clear, or parts of the same colour would swap texels.
            moves = gaps[best] < own_gaps - settings.colour_gap / 4
            classes[chosen[moves]] = winners[nearby[best[moves]]]

        in_chunks(refine, len(texels))
        return classes


def find_regions(
    neighbours: csr_array, colours: Floats, normals: Floats, colour_gap: float, crease: float
) -> Integers:
    """Groups the patches into regions by their colours and unit normals, and numbers those.

    In each round, every region joins the neighbour most like it, unless their mean colours are
    over `colour_gap` apart or the surface turns by over `crease` degrees along their border.
    Comparing whole regions, and not single patches, keeps a blurred edge from joining two colours.
    """
    one, other = neighbours.nonzero()
    # A face's two sides are alike here, because files wind their faces either way.
    turns = np.arccos(np.abs(np.einsum("ea,ea->e", normals[one], normals[other])).clip(0, 1))
    regions = np.arange(len(colours))
    while True:
        count = int(regions.max()) + 1
        means = _sum_by(regions, colours) / np.bincount(regions)[:, None]
        between = regions[one] != regions[other]
        one, other, turns = one[between], other[between], turns[between]
        borders, of_links = np.unique(regions[one] * count + regions[other], return_inverse=True)
        own, beyond = np.divmod(borders, count)
        gaps = np.linalg.norm(means[own] - means[beyond], axis=1)
        mean_turns = np.bincount(of_links, turns) / np.bincount(of_links)
        unlike = np.maximum(gaps / colour_gap, mean_turns / math.radians(crease))
        least = np.ones(count)
        np.minimum.at(least, own, unlike)
        # Close matches merge first, so that no region crosses a larger gap too early.
        joins = np.flatnonzero((unlike <= least[own]) & (unlike <= least[beyond] + MERGE_TOLERANCE))
        if not len(joins):
            return regions
        links = coo_array((np.ones(len(joins)), (own[joins], beyond[joins])), (count, count))
        regions = connected_components(links, directed=False)[1].astype(np.int64)[regions]


def _sum_by(groups: Integers, values: Floats) -> Floats:
    """Sums the rows of `values` in each group."""
    return np.column_stack([np.bincount(groups, channel) for channel in values.T])


def _argmin_by(groups: Integers, values: Floats) -> Integers:
    """The index of a least value in each group. No group may be empty."""
    least = np.full(int(groups.max()) + 1, np.inf, values.dtype)
    np.minimum.at(least, groups, values)
    indices = np.flatnonzero(values == least[groups])
    chosen = np.empty(len(least), np.intp)
    chosen[groups[indices]] = indices
    return chosen
