"""`ray submit` copies one script to the head node. This one runs the glowkit installed there."""

from glowkit.cli.main import app

app(prog_name="glowkit")
