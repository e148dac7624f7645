"""Runs a trained model on a mesh, and writes the textured asset."""
