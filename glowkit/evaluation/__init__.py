"""Scores any method's results against a dataset, by the papers' protocols."""
