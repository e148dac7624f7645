"""Builders, servers and assertions that tests in several folders share."""
