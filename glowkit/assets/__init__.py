"""Asset files, read and tidied without Blender."""
