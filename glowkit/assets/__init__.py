"""Read, edit and write asset files without Blender."""
