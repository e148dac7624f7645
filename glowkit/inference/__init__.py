"""From a mesh and a trained model to a textured asset. Needs no Blender."""
