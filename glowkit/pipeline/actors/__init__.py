"""One Ray actor class for each stage. Images pass between them as files, never by the driver.

Each has a module of its own, because imports are most of what starting an actor costs.
"""
