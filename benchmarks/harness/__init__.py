"""Servers, a browser and stand-in labels, which the benchmarks and the tests share."""
