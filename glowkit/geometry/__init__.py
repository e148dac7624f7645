"""Cameras, lights and meshes in NumPy. Axes are glTF's: Y is up, and the front faces +Z."""
