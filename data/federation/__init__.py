"""A source that holds no data: it queries other Gridboards and merges their results."""
