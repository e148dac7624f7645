"""The networks, their preprocessing and their checkpoint files."""
