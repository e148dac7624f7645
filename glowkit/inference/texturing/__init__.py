"""`glowkit texture`: albedo and emission maps from one picture."""
