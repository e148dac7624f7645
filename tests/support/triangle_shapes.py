"""Simple surfaces, as (faces, 3, 3) corners."""

import numpy as np
import trimesh
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

seeds = st.integers(0, 2**32 - 1)


def box(size=(1, 1, 1), at=(0, 0, 0)):
    return np.array(trimesh.creation.box(size).triangles) + at


def sheet(side, height):
    corners = np.array([[-1, 0, -1], [-1, 0, 1], [1, 0, 1], [1, 0, -1]]) * side / 2
    return corners[[[0, 1, 2], [0, 2, 3]]] + np.array([0, height, 0])


def random_turn(seed):
    return Rotation.random(None, np.random.default_rng(seed)).as_matrix()
