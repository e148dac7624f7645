"""True labels in place of the network, with mistakes whose size is known."""

import numpy as np
from scipy.spatial import KDTree

from glowkit.geometry.surface import interpolate
from glowkit.inference.materials.voting import VoteCounter, voting_views
from glowkit.manifests.labels import MIO, LabelTable

# Of a blotch. The object's own radius is 0.575.
BLOTCH_RADIUS = 0.04


def visible_points(rasteriser):
    """Spread evenly over the surface that some view sees."""
    faces, weights = rasteriser.surface.scatter(10_000)
    points = interpolate(rasteriser.surface.triangles, faces, weights)
    seen = [rasteriser.sees(view.camera, points, faces) for view in voting_views()]
    return points[np.any(seen, axis=0)]


class Blotches:
    """Balls at random places that cover `share` of the points. Each makes one wrong class."""

    def __init__(self, points, share, class_count, seed, radius=BLOTCH_RADIUS):
        random = np.random.default_rng(seed)
        centres, nearby = random.permutation(points), KDTree(points)
        covered, count = np.zeros(len(points), bool), 0
        while covered.mean() < share:
            covered[nearby.query_ball_point(centres[count], radius)] = True
            count += 1
        self._centres, self._radius, self._class_count = (
            KDTree(centres[:count]),
            radius,
            class_count,
        )
        self._shifts = np.append(random.integers(1, class_count, count), 0)

    def spoil(self, classes, points):
        nearest = self._centres.query(points, distance_upper_bound=self._radius)[1]
        return (classes + self._shifts[nearest]) % self._class_count


def counter_of(mesh, colour, class_count, classes_at, side=96, views=None):
    """`classes_at(faces, weights, points, view number)` gives the classes that a view finds."""
    counter = VoteCounter(mesh, colour, LabelTable(classes=MIO.classes[:class_count]))
    for number, view in enumerate(views or voting_views()):
        raster = mesh.rasteriser.view(view.camera, side)
        faces, weights = raster.nearest.faces, raster.nearest.weights
        points = interpolate(raster.surface.triangles, faces, weights)
        classes = raster.image(classes_at(faces, weights, points, number)).astype(int)
        counter.add(raster, np.eye(class_count)[classes], view.weight)
    return counter
