"""`glowkit materials`: a metallic-roughness map for a textured mesh."""
