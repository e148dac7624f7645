"""Errors, settings, files, threads and limits, which every other package uses."""
