"""`python -m glowkit`, for machines where the code is uploaded and not installed."""

from glowkit.cli.main import app

app(prog_name="glowkit")
