"""Trains the material segmenter."""
