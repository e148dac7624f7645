"""Read, edit and write glTF and GLB files."""
