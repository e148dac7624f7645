"""From the classes that views see to one class for every texel (MaterialSeg3D, section 5.2)."""

import numpy as np
from scipy.sparse import csr_array

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.core.threads import in_chunks
from glowkit.inference.baking import Baked, Baker
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.regions import find_regions, totals_by
from glowkit.inference.settings import VotingSettings
from glowkit.manifests.labels import LabelTable
from glowkit.rendering.rasteriser import Raster


class Ballot:
    """Votes are counted for each of the atlas's patches, at the texel nearest its middle.

    So neither time nor memory grows with the classes times the texels, nor memory with the views.
    """

    def __init__(
        self, prepared_mesh: PreparedMesh, colour: MaterialSampler, table: LabelTable
    ) -> None:
        atlas = prepared_mesh.atlas
        self._patches, self._table = atlas.patches, table
        of_texels, sizes = self._patches.of_texels, np.bincount(self._patches.of_texels)

        self._texel_colours = np.empty((len(of_texels), 3), np.float32)

        def look_up(rows: slice) -> None:
            self._texel_colours[rows] = colour.at(atlas.faces[rows], atlas.weights[rows])[:, :3]

        in_chunks(look_up, len(of_texels))
        self._colours = totals_by(of_texels, self._texel_colours) / sizes[:, None]
        centres = (totals_by(of_texels, atlas.points) / sizes[:, None]).astype(np.float32)
        offsets = atlas.points - centres.take(of_texels, axis=0)
        middles = _least_of_each(of_texels, np.einsum("ta,ta->t", offsets, offsets))
        self._voters = atlas.thinned(middles)
        self._areas = np.bincount(of_texels, atlas.texel_areas())
        # At the power that suits colour, the view that faces a surface would outvote all the rest.
        self._baker = Baker(
            self._voters, prepared_mesh.rasteriser, len(table.classes), angle_power=1
        )

    def add(self, raster: Raster, votes: Floats, weight: float = 1.0) -> None:
        """`votes` is (height, width, classes), as large as `raster`."""
        self._baker.add(raster, votes, weight)

    def count(self, settings: VotingSettings) -> tuple[Integers, Flags]:
        """For each texel, its class and whether any view saw it."""
        votes = self._baker.finish()
        shares = self._unified(votes, settings) if settings.unify else votes.values
        winners = self._table.winners(shares)
        return self._for_texels(winners, settings), votes.seen[self._patches.of_texels]

    def _unified(self, votes: Baked, settings: VotingSettings) -> Floats:
        """For each patch, the votes of its whole region."""
        normals = self._voters.surface.normals[self._voters.faces]
        regions = find_regions(
            self._patches.neighbours, self._colours, normals, settings.colour_gap, settings.crease
        )
        # What was filled in decides only a region of which nothing was seen.
        has_votes = (np.bincount(regions, votes.seen) > 0)[regions]
        weights = (self._areas + 1e-12) * (votes.seen | ~has_votes)
        return totals_by(regions, votes.values * weights[:, None])[regions]

    def _for_texels(self, winners: Integers, settings: VotingSettings) -> Integers:
        """Where classes meet, a texel follows the patch nearby whose colour is most like its own.

        This puts borders on the texture's edges, and not on the patches'.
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
            asker, offered = neighbours[own].nonzero()
            gaps = np.linalg.norm(colours[asker] - self._colours[offered], axis=1)
            best = _least_of_each(asker, gaps)
            own_gaps = np.linalg.norm(colours - self._colours[own], axis=1)
            # A clear gain only, or parts of one colour would trade texels.
            moves = gaps[best] < own_gaps - settings.colour_gap / 4
            classes[chosen[moves]] = winners[offered[best[moves]]]

        in_chunks(refine, len(texels))
        return classes


def _least_of_each(groups: Integers, values: Floats) -> Integers:
    """The index of a least value in each group. No group may be empty."""
    least = np.full(int(groups.max()) + 1, np.inf, values.dtype)
    np.minimum.at(least, groups, values)
    indices = np.flatnonzero(values == least[groups])
    chosen = np.empty(len(least), np.intp)
    chosen[groups[indices]] = indices
    return chosen
