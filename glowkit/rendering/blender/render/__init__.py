"""Render a loaded asset's maps and HDR layers with Cycles."""
