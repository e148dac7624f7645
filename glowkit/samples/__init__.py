"""Seeded, textured, glowing objects to try the whole pipeline on without downloading anything."""

from glowkit.samples.generate import Sample, write_samples

__all__ = ["Sample", "write_samples"]
