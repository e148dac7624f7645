"""Colour, picture files, scores and contact sheets."""
