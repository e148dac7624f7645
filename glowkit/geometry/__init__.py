"""Cameras, lights, meshes and colour, in NumPy and SciPy. Axes are glTF's: Y up, front +Z."""
