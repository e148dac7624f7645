"""The rasteriser, and Blender as a supervised child process. Only `blender/` imports bpy."""
