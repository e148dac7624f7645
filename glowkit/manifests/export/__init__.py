"""A dataset as files that other tools read."""
