"""Fits the models to a curated dataset."""
