"""Typed queries and their results. Pages, the API and the commands all run a `Query` in a `Session`."""
