"""Blender, run as a supervised child process. Only `rendering.blender` imports bpy."""
