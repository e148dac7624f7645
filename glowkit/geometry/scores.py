"""How well found classes match true ones."""

import numpy as np

from glowkit.geometry.arrays import Flags, Floats, Integers


def confusion_matrix(true: Integers, found: Integers, count: int) -> Floats:
    """(true class, found class) totals, for classes from 0 to `count` - 1."""
    cells = true.astype(np.intp) * count + found
    return np.bincount(cells, minlength=count**2).reshape(count, count).astype(float)


def class_ious(confusion: Floats) -> Floats:
    """Intersection over union for each class, and NaN for those that neither side has."""
    both = confusion.diagonal()
    either = confusion.sum(axis=0) + confusion.sum(axis=1) - both
    return both / np.where(either > 0, either, np.nan)


def overlap(first: Flags, second: Flags) -> float:
    """Intersection over union. Two empty masks get 1."""
    either = int((first | second).sum())
    return int((first & second).sum()) / either if either else 1.0
