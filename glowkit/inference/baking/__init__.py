"""Transfers images of a surface into its UV atlas."""
