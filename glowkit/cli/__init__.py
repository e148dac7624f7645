"""The `glowkit` command."""
