"""Import an asset into Blender, read its materials, and frame it."""
