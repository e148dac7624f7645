"""Trains the models on a curated dataset."""
