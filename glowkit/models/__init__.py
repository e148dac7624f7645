"""Networks, their preprocessing, and their checkpoints."""
