"""Read names that Blender holds as bytes, and that need not be UTF-8."""

import bpy


def name_of(item: bpy.types.ID) -> str:
    try:
        return item.name
    except UnicodeDecodeError as error:
        return error.object.decode(errors="backslashreplace")
