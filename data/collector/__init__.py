"""`gridboard collect`: brokers and other live sources, a durable queue on disk, and the inserter."""
